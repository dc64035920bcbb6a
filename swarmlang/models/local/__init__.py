"""The provider that runs a Hugging Face model inside the process."""
