"""What the schema cannot say about a team."""
