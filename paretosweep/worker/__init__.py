"""What happens in a worker process: building the problem, checking it, and training trials. It needs no Ray."""
