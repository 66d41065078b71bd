"""Rows: parsing lines into records, slices, filters and groups."""
