"""Dominance, indicators, picking, Parquet and plots. Nothing here needs torch."""
