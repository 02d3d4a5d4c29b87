"""Rules, verdicts and consent."""
