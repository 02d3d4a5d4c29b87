"""Every patch on another package's private parts, each with its reason."""
