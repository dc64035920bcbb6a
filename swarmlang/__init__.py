"""A small language for teams of LLM agents."""
