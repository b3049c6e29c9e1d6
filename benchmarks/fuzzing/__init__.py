"""A differential fuzzer: random programs that a user might write, run on both engines. See docs/results/fuzzer.md."""
