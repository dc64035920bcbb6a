"""Anthropic, Google and Amazon Bedrock, each on its own API, through pydantic-ai."""
