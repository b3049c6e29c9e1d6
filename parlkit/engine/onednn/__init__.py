"""Runs a graph's large layers on oneDNN."""
