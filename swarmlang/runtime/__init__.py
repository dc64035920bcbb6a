"""Runs a swarm. It knows nothing of providers, labels or files of rows."""
