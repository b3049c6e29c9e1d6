"""Judges policies from logged data alone, and chooses one."""
