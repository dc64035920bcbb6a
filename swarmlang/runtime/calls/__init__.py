"""The way from a node to a model: stored replies, limits on spending, rates and retries."""
