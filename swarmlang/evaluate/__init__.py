"""Scores rows, and says how sure a mean or a difference is."""
