"""The figures of scorecards and trials."""
