"""Where the reviewer's own process is, and how the graph knows it."""

from pydantic import Field

from signoff.team.schema.base import Section


class Isolation(Section):
    url: str = Field(pattern=r"^https?://")
    """Where `signoff reviewer` listens."""
    public_key: str = Field(pattern=r"^ed25519:[0-9a-f]{64}$")
    """What `signoff reviewer keys` printed. No verdict counts unless this key verifies it."""
    token_env: str = Field("SIGNOFF_REVIEWER_TOKEN", pattern=r"^[A-Za-z_]\w*$")
    """The environment variable that holds the token which the reviewer asks of the graph."""
    silence: float = Field(10, ge=0.1, le=3600)
    """Seconds without a signed sign of life, after which the watchdog raises the alarm."""
