"""Whether each model's provider is there, and can do what its entry asks."""

from signoff.domain.errors import ModelError
from signoff.models.backends import clients
from signoff.models.backends.providers import NotInstalled
from signoff.team.problems import Problems
from signoff.team.schema import Team


def check_providers(team: Team, problems: Problems) -> None:
    for name, model in team.models.items():
        try:
            if model.provider:
                clients.check(model)
        except NotInstalled as error:  # like a missing key: a script, or a process that calls no model, needs none
            problems.warn(("models", name, "provider"), str(error))
        except ModelError as error:
            problems.add(("models", name), str(error))
