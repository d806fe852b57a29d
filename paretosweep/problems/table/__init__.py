"""A problem made from a table and a job file alone. docs/tables.md is its manual."""
