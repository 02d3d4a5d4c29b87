"""The public routes. Later releases may add to these lists, and may neither remove nor rename. No server is started."""

import json
import re
from importlib.metadata import distribution
from pathlib import Path
from uuid import uuid4

import pytest
from starlette.testclient import TestClient

from signoff.runs.services import Services
from signoff.server.app import build
from signoff.server.graph_requests import screen
from signoff.server.refusals import Refused

ROLES = ("nobody", "user", "approver", "admin")
# Signoff's own, with the least role that is served.
OWN = {
    "GET /healthz": "nobody",
    "GET /readyz": "nobody",
    "GET /console": "nobody",
    "GET /v1/models": "user",
    "GET /v1/models/{model}": "user",
    "POST /v1/chat/completions": "user",
    "GET /metrics": "admin",
}
FOR_EVERY_KEY = """
GET /info
POST /assistants/search
POST /assistants/count
GET /assistants/{assistant_id}
GET /assistants/{assistant_id}/graph
GET /assistants/{assistant_id}/schemas
POST /threads
POST /threads/search
POST /threads/count
GET /threads/{thread_id}
PATCH /threads/{thread_id}
DELETE /threads/{thread_id}
GET /threads/{thread_id}/state
GET /threads/{thread_id}/state/{checkpoint_id}
POST /threads/{thread_id}/state/checkpoint
GET /threads/{thread_id}/history
POST /threads/{thread_id}/history
POST /runs
POST /runs/stream
POST /runs/wait
GET /threads/{thread_id}/runs
POST /threads/{thread_id}/runs
POST /threads/{thread_id}/runs/stream
POST /threads/{thread_id}/runs/wait
GET /threads/{thread_id}/runs/{run_id}
GET /threads/{thread_id}/runs/{run_id}/join
GET /threads/{thread_id}/runs/{run_id}/stream
POST /threads/{thread_id}/runs/{run_id}/cancel
"""
FOR_ADMINS = """
GET /docs
GET /metrics
POST /assistants
PATCH /assistants/{assistant_id}
DELETE /assistants/{assistant_id}
GET /assistants/{assistant_id}/subgraphs
GET /assistants/{assistant_id}/subgraphs/{namespace}
POST /assistants/{assistant_id}/versions
POST /assistants/{assistant_id}/latest
POST /threads/prune
POST /threads/{thread_id}/state
POST /threads/{thread_id}/copy
GET /threads/{thread_id}/storage
GET /threads/{thread_id}/stream
POST /threads/{thread_id}/stream/events
POST /threads/{thread_id}/commands
DELETE /threads/{thread_id}/runs/{run_id}
POST /runs/cancel
POST /runs/crons/search
POST /runs/crons/count
GET /store/items
PUT /store/items
DELETE /store/items
POST /store/items/search
POST /store/namespaces
"""


@pytest.fixture
def app(shop):
    return build(Services.open(shop.team("http://127.0.0.1:9/v1")))  # no test here calls a model


def passes(route, admin):
    method, path = re.sub(r"{\w+}", str(uuid4()), route).split()
    try:
        return bool(screen(method, path, b'{"method": "run.start"}', admin))
    except Refused:
        return False


def test_each_of_signoffs_routes_serves_its_role_and_no_lesser(app, monkeypatch):
    monkeypatch.setattr("signoff.server.health.PATIENCE", 60)  # A busy machine is not what is tested.
    client, keys = TestClient(app, "http://127.0.0.1"), app.state.runner.services.ledger.keys
    headers = {"nobody": {}} | {role: {"X-Api-Key": keys.add(role, role)} for role in ROLES[1:]}
    for route, least in OWN.items():
        method, path = route.format(model="signoff").split()
        statuses = {role: client.request(method, path, headers=headers[role]).status_code for role in ROLES}
        served = [role for role, status in statuses.items() if status == (400 if method == "POST" else 200)]
        assert served == list(ROLES[ROLES.index(least) :]), (route, statuses)


def test_every_other_route_of_signoffs_is_the_consoles_own(app):
    routes = {f"{method} {route.path_format}" for route in app.routes for method in route.methods - {"HEAD"}}
    unlisted = {route.split()[1] for route in routes - OWN.keys()}
    assert {path for path in unlisted if not path.startswith("/console/")} == {"/v1/{rest}"}  # which answers 404


def test_the_docs_list_signoffs_routes():
    page = (Path(__file__).parents[2] / "docs/serving.md").read_text()
    assert [route for route in OWN if f"`{route}`" not in page] == []


def test_of_langgraphs_routes_exactly_these_pass():
    everybody, admins = (set(listed.strip().splitlines()) for listed in (FOR_EVERY_KEY, FOR_ADMINS))
    paths = json.loads(distribution("langgraph-api").locate_file("openapi.json").read_bytes())["paths"]
    offered = {f"{method.upper()} {path}" for path, methods in paths.items() for method in methods}
    assert everybody | admins <= offered
    assert {route for route in offered if passes(route, admin=False)} == everybody
    assert {route for route in offered if passes(route, admin=True)} == everybody | admins
