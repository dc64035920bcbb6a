"""The three optimizers of GPTSwarm, as its paper gives them."""
