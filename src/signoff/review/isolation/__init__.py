"""The graph's side of an isolated reviewer, and what the two send each other. Only a team with `isolation` loads it."""
