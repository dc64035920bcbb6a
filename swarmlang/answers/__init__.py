"""Reads the value that a model's reply gives, and tells when two values are the same answer."""
