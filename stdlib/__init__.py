"""The standard library: `.swarm` files and the Python that they name."""
