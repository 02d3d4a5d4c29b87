"""What sends one request to a model. Only the gateway calls it."""
