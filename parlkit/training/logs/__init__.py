"""Writes a run's curves, and reads and summarises them."""
