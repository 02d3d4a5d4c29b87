"""Never run: `make lint-wheel` reads it. Strict mode reports a needless `ignore`, so each line with one is refused."""

from typing import assert_type

import signoff


def narrows(event: signoff.Event, paid: signoff.Deps[list[float]]) -> None:
    assert_type(paid, list[float])
    if event["type"] == "waiting":
        assert_type(event["approval"], signoff.Approval)
        event["text"]  # type: ignore[typeddict-item]
    elif event["type"] == "result":
        assert_type(event["result"], signoff.Result)
    else:
        assert_type(event["text"], str)


async def rejects(team: signoff.Team) -> None:
    assert_type(await team.aapprove("a1", by="olga"), signoff.Result)
    await team.aapprove("a1")  # type: ignore[call-arg]
    team.run("Hello", thread=1)  # type: ignore[arg-type]
    team.run("Hello")["anser"]  # type: ignore[typeddict-item]
    signoff.tool(print, effect="harmless")  # type: ignore[arg-type]
    signoff.Team(workers={}, limit={})  # type: ignore[call-arg]
    signoff.Teem  # type: ignore[attr-defined]  # noqa: B018
