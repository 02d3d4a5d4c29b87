"""Whether a team works: replays of recordings, and trials."""
