"""Judges a sweep on eighteen small problems, on test, against even rays that are trained from scratch."""
