"""The isolated reviewer: a process with its own rules and rubrics, and with no tools and no ledger."""
