"""The stages of an optimization. Each is a `Stage`, as one of a user's own is."""
