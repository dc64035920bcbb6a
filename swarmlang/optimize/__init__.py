"""Learns edges, prompts and models on training rows, and says whether the gain is real."""
