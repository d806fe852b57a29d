"""From records to results: the table and its front, summaries, the report, comparisons and models."""
