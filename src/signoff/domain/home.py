"""Where Signoff keeps things."""

import os
from pathlib import Path

import platformdirs


def home() -> Path:
    """State that must not be lost: the ledger and what is learned from it."""
    return Path(os.environ.get("SIGNOFF_HOME") or platformdirs.user_data_dir("signoff")).expanduser().absolute()


def database_url() -> str:
    """Of the PostgreSQL database that holds the ledger, if one does."""
    return os.environ.get("SIGNOFF_DATABASE_URL", "").strip()


def cache() -> Path:
    """Downloads, which every home on the machine shares."""
    return Path(os.environ.get("SIGNOFF_CACHE") or platformdirs.user_cache_dir("signoff")).expanduser().absolute()
