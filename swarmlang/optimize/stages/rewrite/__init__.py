"""`rewrite()`: a model reads the failures of a node, and writes it a better system text."""
