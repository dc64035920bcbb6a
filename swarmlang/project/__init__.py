"""A project on disk: its sources, lock files, compiled IR and batch results."""
