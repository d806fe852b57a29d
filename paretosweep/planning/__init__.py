"""Decides which trials to train. A sampler places the rays of one method and seed."""
