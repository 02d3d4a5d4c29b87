"""How a run, a handoff and an action may move, and what is said of it."""
