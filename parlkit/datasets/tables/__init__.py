"""Reads logs that have a row for each step: CSV, TSV, JSON and Parquet."""
