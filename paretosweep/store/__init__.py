"""What a sweep stores: its records, its folder, data fingerprints, and migrations from older formats."""
