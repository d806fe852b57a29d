"""Judges a sweep on twelve small problems, on test, against even rays that are trained from scratch."""
