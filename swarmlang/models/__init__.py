"""The model providers. Each makes one request at a time and knows nothing of graphs."""
