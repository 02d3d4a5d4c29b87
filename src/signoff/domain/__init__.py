"""What every other folder speaks of: contracts, records, errors and a process's settings."""
