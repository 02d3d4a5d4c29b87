"""Every use of another package's private parts. Each has its reason, and a test that fails when the reason goes."""
