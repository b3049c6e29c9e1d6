"""Reads and writes logs of named arrays: HDF5, .npz and Minari."""
