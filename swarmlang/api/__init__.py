"""The Python API, which wires the other parts together."""
