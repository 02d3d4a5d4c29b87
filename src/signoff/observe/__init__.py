"""Views of the ledger for whoever runs the team."""
