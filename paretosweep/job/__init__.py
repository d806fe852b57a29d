"""The job file and the user's source code."""
