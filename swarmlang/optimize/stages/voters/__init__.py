"""`voters()`: learns who is asked for a vote or a cascade, from one table of answers."""
