"""Settings: their fields, those of the loops, and what older releases recorded."""
