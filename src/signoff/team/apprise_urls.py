"""Reads an address under `escalate.notify`, which is a secret."""

import logging
from typing import Any


def connected(url: str) -> Any:
    """An Apprise with this one target, or None if it cannot read the address."""
    import apprise  # slow to import

    logging.getLogger("apprise").addFilter(_shows_no_url)
    # With a time-out of its own it would send from a pool, which takes no work once a command has begun to exit.
    service = apprise.Apprise(asset=apprise.AppriseAsset(async_mode=False, service_timeout=0))
    return service if service.add(url) else None


def _shows_no_url(record: logging.LogRecord) -> bool:
    """Its warnings say why a service refused. At other levels it quotes addresses and tokens."""
    return record.levelno == logging.WARNING and "://" not in record.getMessage()
