"""Runs rows, local models and simulations on the workers of a Dask cluster."""
