"""Judges policies from logged data alone, and chooses one.

Recurring arguments:
    run: The offline run.
"""
