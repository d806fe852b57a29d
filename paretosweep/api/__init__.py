"""The entry points. The command line calls these same functions."""
