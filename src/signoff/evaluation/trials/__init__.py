"""Trials: the same tasks with and without a part, judged by a rule that was written down first."""
