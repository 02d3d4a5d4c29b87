"""Who signs off: the evidence, the judges, and the team's own checks."""
