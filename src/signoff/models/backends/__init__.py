"""What sends one request to a model. Only the gateway calls it."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from signoff.models.backends.protocol import Backend
    from signoff.team.schema import Model


def backend_for(model: "Model") -> "Backend":
    """Raises ModelError if its key or its package is missing. Only the backend that is used is imported."""
    if model.provider and not model.scripted:
        from signoff.models.backends.chat import Chat

        return Chat(model)
    from signoff.models.backends.completions import Completions

    return Completions(model)
