"""From a team file to a team that can run, or to a list of what is wrong with it."""
