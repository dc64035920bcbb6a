"""The provider for servers that speak Chat Completions."""
