"""Benchmarks of the figures over classes, and of jobs that aim at them. The agents are mocks."""
