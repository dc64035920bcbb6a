"""The tools that a model may call: ops, agents and MCP servers."""
