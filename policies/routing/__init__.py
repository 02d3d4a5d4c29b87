"""Plans, and what needs no model to be routed."""
