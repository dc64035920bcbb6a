"""Parses a spec's text into a syntax tree, and formats it."""
