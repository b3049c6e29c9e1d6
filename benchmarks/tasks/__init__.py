"""The envs that the benchmarks train on, and policies to compare with."""
