"""What each kind of node does: call a model, call Python, or compute a value."""
