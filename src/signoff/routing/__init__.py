"""Who gets a request: the tiers, the planner and the classifier."""
