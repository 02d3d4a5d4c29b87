"""Customers and an approver. They know only what the servers tell them, and try again after any error."""

import asyncio
import re
import time
from functools import partial

import evidence
import httpx
from langgraph_sdk.client import LangGraphClient
from workload import KINDS, WORDS

PATIENCE, TRY = 900, 180
"""Seconds for a case, and for one request. Both are far beyond what a loaded machine needs."""
TAKEN_IN = re.compile(r"taken in already, as run (\w+)")


class Servers:
    def __init__(self, urls, keys):
        # A server closes a connection that has been idle for 5 s, which would look like a fault.
        limits = httpx.Limits(max_connections=None, keepalive_expiry=2)
        self.http = [httpx.AsyncClient(base_url=url, timeout=TRY, limits=limits, trust_env=False) for url in urls]
        self.keys = keys

    async def close(self):
        for http in self.http:
            await http.aclose()

    async def console(self, server, who, path, body=None):
        """None if somebody else came first."""
        method, headers = "POST" if body else "GET", {"X-Api-Key": self.keys[who]}
        response = await self.http[server].request(method, f"/console/api/{path}", json=body, headers=headers)
        return None if response.status_code == 409 else response.raise_for_status().json()


async def insist(case, step, server=None):
    """Calls `step(server, again)` until it returns, on the other server after each error."""
    server, tries = case.number % 2 if server is None else server, 0
    while True:
        try:
            return await step((server + tries) % 2, tries > 0)
        except Exception as error:  # for a job that failed, the SDK raises a plain Exception
            case.errors.append(f"{type(error).__name__}: {re.sub(r'[0-9a-f-]{8,}', 'ID', str(error))[:70]}")
            tries += 1
            await asyncio.sleep(min(tries, 5))


async def twice(case, step):
    """On both servers at once."""
    case.pairs += 1
    return await asyncio.gather(insist(case, step, 0), insist(case, step, 1))


class Customer:
    def __init__(self, servers, case, folder):
        self._servers, self._case, self._folder = servers, case, folder
        self._clients = [LangGraphClient(http) for http in servers.http]
        self._headers = {"X-Api-Key": servers.keys["shop"], "X-Signoff-User": case.user}

    async def begin(self):
        case, kind = self._case, KINDS[self._case.kind]
        how = {"thread_id": case.thread, "if_exists": "do_nothing", "headers": self._headers}
        await insist(case, lambda server, _: self._clients[server].threads.create(**how))
        return await self.write(kind.request.format(amount=kind.amount, number=case.number))

    async def write(self, text):
        """Returns the request when its run has ended."""
        case, request = self._case, {"text": text, "run": "", "outcome": ""}
        case.requests.append(request)
        await insist(case, partial(self._send, request), (case.number + len(case.requests)) % 2)
        if not request["outcome"] and any("Shall I do this?" in said for said in case.read.values()):
            await self._confirm(request)
        if not request["outcome"]:
            await self._follow(request)
        return request

    async def _job(self, server, **what):
        state = await self._clients[server].runs.wait(self._case.thread, "signoff", headers=self._headers, **what)
        return self._read(state)

    def _read(self, state):
        replies = {message["id"]: message for message in state.get("messages", ()) if message["type"] == "ai"}
        self._case.read |= {name: message["content"] for name, message in replies.items()}
        if state.get("run") not in {request["run"] for request in self._case.requests}:
            self._case.requests[-1]["run"] = self._case.requests[-1]["run"] or state.get("run", "")
        for request in self._case.requests:
            if about := replies.get(f"signoff-{request['run']}", {}).get("response_metadata"):
                request.update(outcome=about["outcome"], receipts=about["actions"])
        return state

    async def _send(self, request, server, again):
        """As the manual has it: look at the thread, and send the same message with the same id."""
        if again:
            state = await self._clients[server].threads.get_state(self._case.thread, headers=self._headers)
            self._read(state["values"] or {})
        if not request["run"]:
            taken_in = await self._say(request["text"], server)
            request["run"] = request["run"] or taken_in
        if not request["run"]:
            raise RuntimeError("The message began no run.")

    async def _say(self, text, server, again=False):
        """Returns the run that had taken the message in already, if one had."""
        try:
            await self._job(server, input={"messages": [{"role": "user", "content": text, "id": text}]})
        except Exception as error:
            if taken := TAKEN_IN.search(str(error)):
                return taken[1]
            raise
        return ""

    async def _confirm(self, request):
        case = self._case
        case.consent = WORDS.get(case.kind, "")
        if KINDS[case.kind].needs:
            self._says_yes("customer")
        approve = {"resume": {"decisions": [{"type": "approve"}]}}
        pressed, written = lambda server, _: self._job(server, command=approve), partial(self._say, case.consent)
        await twice(case, written if case.consent else pressed)

    def _says_yes(self, who):
        self._case.yes.setdefault(who, time.time())
        evidence.add(self._folder, "cases", vars(self._case))

    async def _follow(self, request):
        """The approver decides whatever waits in the run. Then the customer's client fetches the reply."""
        case, status = self._case, "running"
        while status in ("running", "waiting"):
            run = await self.look_up(request["run"])
            status, answer = run["status"], run["answer"]
            if run["approvals"]:
                for result in filter(None, await self._decide(run["approvals"][0])):
                    status, answer = result["outcome"], result["answer"]
            elif status in ("running", "waiting"):
                await asyncio.sleep(4)  # its server is dead, and the lease has up to 15 s to go
        await insist(case, self._wake)
        if not request["outcome"]:
            request["outcome"], case.looked_up[request["run"]] = "waiting" if status == "asked" else status, answer

    async def _wake(self, server, again):
        try:
            await self._job(server, command={"resume": {"decisions": []}})
        except Exception as error:
            if not TAKEN_IN.search(str(error)):  # the thread does not know its run, and so cannot be given its reply
                raise

    async def look_up(self, run):
        return await insist(self._case, lambda server, _: self._servers.console(server, "approver", f"runs/{run}"))

    async def _decide(self, card):
        """The approver releases no answer that review has held."""
        case = self._case
        if card["status"] == "unknown":  # the question is whether it happened
            yes = any(effect["order"] == case.number for effect in evidence.lines(self._folder, "effects"))
        elif yes := card["kind"] == "call" and KINDS[case.kind].needs != ():
            self._says_yes("approver")
        path, body = f"approvals/{card['id']}", {"approve": yes, "digest": card["digest"]}
        return await twice(case, lambda server, _: self._servers.console(server, "approver", path, body))
