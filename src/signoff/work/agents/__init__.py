"""A user's own agent or graph as a worker."""
