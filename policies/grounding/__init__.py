"""Whether what an answer states comes from its sources."""
