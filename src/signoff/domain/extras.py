"""How to add an extra to this installation. Signoff is not on PyPI, so the command names where it came from."""

import json
from functools import cache
from importlib.metadata import PackageNotFoundError, distribution


def install_command(extra: str) -> str:
    """The words that follow "run" in a message."""
    if source := _source():
        return f'`pip install "signoff[{extra}] @ {source}"`'
    return f'`pip install ".[{extra}]"` in Signoff\'s checkout'


@cache
def _source() -> str:
    """What the installer recorded (PEP 610). Empty if it recorded nothing, or if Signoff runs from its checkout."""
    try:
        record = json.loads(distribution("signoff").read_text("direct_url.json") or "{}")
    except (PackageNotFoundError, ValueError):
        return ""
    if record.get("dir_info", {}).get("editable"):
        return ""
    url: str = record.get("url", "").partition("?")[0]  # Installers leave a password out, but not a signed query.
    if vcs := record.get("vcs_info"):
        return f"{vcs['vcs']}+{url}@{vcs['commit_id']}"  # The same commit, so that adding an extra upgrades nothing.
    return url
