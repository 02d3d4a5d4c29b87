import httpx

from signoff.models.backends import transport
from signoff.models.backends.protocol import AGENT_HEADER
from signoff.testing import Response, Script


def test_a_cookie_that_one_call_is_given_goes_with_no_other():
    with Script(writer=Response(body={}, headers={"set-cookie": "team=first"})) as script:
        for _ in range(2):
            url = httpx.URL(f"{script.url}/chat/completions")
            head, body = transport.post(url, {AGENT_HEADER: "writer"}, b'{"messages": []}', 10)
            assert head.cookies["team"] == "first" and list(body)
    assert ["cookie" in map(str.lower, request.headers) for request in script.requests] == [False, False]
