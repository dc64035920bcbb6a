"""Quality for the money, on the recorded replies of real models."""
