"""The provider for servers that speak Chat Completions or the Responses API."""
