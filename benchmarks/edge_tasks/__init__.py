"""Synthetic tasks for the edge optimizers. The agents are mocks; all else is the product."""
