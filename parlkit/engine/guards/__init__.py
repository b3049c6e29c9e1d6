"""Learns which Python state a function reads, and notices when that changes."""
