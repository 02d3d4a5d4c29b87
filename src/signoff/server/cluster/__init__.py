"""Several servers on one team, sharing PostgreSQL and Redis."""
