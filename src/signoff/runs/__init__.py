"""A run from its start to its end: its thread, approvals, effects, undoing, and who is told."""
