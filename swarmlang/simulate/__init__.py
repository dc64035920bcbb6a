"""Simulates teams of agents on task DAGs, on a virtual clock."""
