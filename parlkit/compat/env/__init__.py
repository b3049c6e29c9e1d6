"""`parl.env` and the old `gym`."""
