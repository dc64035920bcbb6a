"""Benchmarks of the optimizer. The agents are mocks; all else is the product."""
