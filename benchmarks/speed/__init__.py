"""Benchmarks of time and memory. Run them on a quiet machine."""
