"""From files to columns of numbers, dates and categories. It knows nothing of objectives or models."""
