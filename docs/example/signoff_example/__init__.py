"""Parts for Signoff, each in one file."""
