"""Settings: their fields, those of the loops, their resolution, their files, and what older releases saved."""
