"""Benchmarks of what is learned. They write the tables in docs/results/."""
