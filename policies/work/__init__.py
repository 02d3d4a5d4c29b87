"""What a worker is shown, and what becomes of its branches."""
