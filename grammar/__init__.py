"""The grammar of the language, shipped as package data."""
