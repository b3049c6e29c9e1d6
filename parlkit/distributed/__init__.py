"""Work in other processes: sweeps."""
