"""Files under one folder."""
