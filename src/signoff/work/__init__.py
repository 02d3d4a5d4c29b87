"""A worker's side: its briefing, its loop, its branches and its memory."""
