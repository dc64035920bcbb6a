"""Rows from files, URLs and functions: typed, checked and split."""
