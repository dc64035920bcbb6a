"""`edges()`: learns which potential edges earn their cost."""
