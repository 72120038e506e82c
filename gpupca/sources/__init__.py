"""Callers' data as matrices that can be read a piece at a time."""
