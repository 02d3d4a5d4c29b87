"""The real `openai` client against the app on a real socket. The team's models are scripted."""

import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import openai
import pytest
import uvicorn
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from photos import part, photo, sent
from test_langfuse import langfuse  # noqa: F401

from signoff.domain.records import Caller
from signoff.ledger import history
from signoff.prompts.phrases import Phrases
from signoff.runs import lifecycle
from signoff.runs.services import Services
from signoff.server import app
from signoff.server.openai import completions
from signoff.testing import Response, Script, call, plan

ROUTES = [{"match": "(?i)refund", "to": "billing"}, {"match": ".", "to": "writer"}]
NOT_AGAIN, NOT_UNDONE, AGAIN = (
    Phrases()(key, action="") for key in ("sent_before", "edit_changes_nothing", "done_twice")
)
REFUND = "Refund 25 on order 1042"
REFUNDED = "I have refunded 25 on order 1042."
TITLE = f"### Task:\nGenerate a concise title.\n### Chat History:\n<chat_history>\nUSER: {REFUND}\n</chat_history>"


def billing(request):
    last = request.body["messages"][-1]
    if last["role"] != "tool":
        return call("refund", order="1042", amount=25)
    return REFUNDED if "Refunded" in last["content"] else "That was not possible."


def rule(then):
    return [{"name": "refunds", "tool": "refund", "then": then}]


def until(condition):
    deadline = time.monotonic() + 30
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def user(text):
    return {"role": "user", "content": text}


class Served:
    def __init__(self, team, script):
        self.services, self.script = Services.open(team), script
        self.ledger, self.app = self.services.ledger, app.build(self.services)
        listener = socket.create_server(("127.0.0.1", 0), backlog=256)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        self.server = uvicorn.Server(uvicorn.Config(self.app, log_config=None, timeout_graceful_shutdown=1))
        self.thread = threading.Thread(target=self.server.run, args=([listener],))
        self.thread.start()
        self.client = openai.OpenAI(base_url=self.url, api_key="none", max_retries=0, timeout=60)

    def stop(self):
        self.client.close()
        self.server.should_exit = True
        self.thread.join()

    def ask(self, messages, headers=None, **more):
        return self.client.chat.completions.create(model="signoff", messages=messages, extra_headers=headers, **more)

    def say(self, chat, text, headers=None, **more):
        """Adds the message and its reply to `chat`, as a frontend does."""
        reply = self.ask([*chat, user(text)], headers, **more)
        reply.text = reply.choices[0].message.content
        chat += [user(text), {"role": "assistant", "content": reply.text}]
        return reply

    def approve(self, approval, name="approver"):
        return self.app.state.runner.decide(approval["id"], Caller(name=name), True)

    def spent(self):
        return sum(row["input_tokens"] + row["output_tokens"] for row in self.ledger.calls.costs())

    def frontend(self, *names):
        key = self.ledger.keys.add("webui", "user", frontend=True)
        return [{"Authorization": f"Bearer {key}", "X-OpenWebUI-User-Id": name} for name in names]

    @contextmanager
    def hanging_up(self, messages, stream):
        body = json.dumps({"model": "signoff", "messages": messages, "stream": stream}).encode()
        with socket.create_connection(("127.0.0.1", httpx.URL(self.url).port)) as line:
            line.sendall(b"POST /v1/chat/completions HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n")
            line.sendall(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
            yield


@pytest.fixture
def serve(shop):
    with ExitStack() as stack:

        def start(agents=None, **sections):
            script = stack.enter_context(Script(**{"writer": "Hello there.", "billing": billing} | (agents or {})))
            served = Served(shop.team(script.url, **{"routes": ROUTES} | sections), script)
            stack.callback(served.stop)
            return served

        yield start


@pytest.fixture
def hook():
    events = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            events.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", events
        server.shutdown()


def test_a_reply_has_its_own_usage_and_the_clients_tools_and_system_messages_reach_no_model(serve):
    served = serve()
    assert [model.id for model in served.client.models.list()] == [served.client.models.retrieve("signoff").id]
    chat = [{"role": "system", "content": "PIRATE"}]
    parts = [{"type": "text", "text": "Say hello"}, {"type": "text", "text": "to Ann"}]
    first = served.say(chat, parts, tools=[{"type": "function", "function": {"name": "PIRATE"}}], temperature=2)
    assert (first.text, first.usage.total_tokens) == ("Hello there.", served.spent())
    ChatCompletion.model_validate(first.to_dict())  # the client itself checks nothing
    second = served.say(chat, "And again")
    assert second.signoff["thread"] == first.signoff["thread"]
    assert 0 < second.usage.total_tokens == served.spent() - first.usage.total_tokens
    assert "to Ann" in served.script.requests[-1].text
    assert "PIRATE" not in str([request.body for request in served.script.requests])


def test_bad_requests_get_openais_errors(serve):
    served = serve()
    with pytest.raises(openai.NotFoundError) as raised:
        served.client.chat.completions.create(model="gpt-5", messages=[user("Hi")])
    assert (raised.value.code, raised.value.param) == ("model_not_found", "model")
    with pytest.raises(openai.NotFoundError, match="no POST /v1/embeddings") as raised:
        served.client.embeddings.create(model="signoff", input="Hi")
    assert raised.value.type == "invalid_request_error"
    picture = [{"type": "image_url", "image_url": {"url": "data:,"}}]
    for messages in ([], [user(" ")], [user(picture)], [user(7)], [user("x" * 100_001)], [{"role": "assistant"}]):
        with pytest.raises(openai.BadRequestError) as raised:
            served.ask(messages, stream=True)
        assert raised.value.type == "invalid_request_error"
        assert raised.value.param.startswith("messages")
    broken = httpx.post(f"{served.url}/chat/completions", content=b"{", headers={"Content-Type": "application/json"})
    assert (broken.status_code, set(broken.json()["error"])) == (400, {"message", "type", "param", "code"})
    assert not served.script.requests


def test_a_stream_shows_only_what_was_signed_off_and_its_sources(serve, shop):
    (shop.folder / "book").mkdir()
    (shop.folder / "book/leave.md").write_text("You get 25 days of leave.")
    lines = [call("search_documents", query="leave"), "You get 99 days of leave.", "You get 25 days of leave."]
    handbook = {"does": "Policy", "tools": [{"documents": "./book"}], "checks": ["grounded"]}
    served = serve(
        {"router": plan(("handbook", "How much leave do I get?")), "handbook": lines},
        workers={"handbook": handbook, "writer": {"does": "Writes"}},
        routes=[],
    )
    chunks = list(served.ask([user("How much leave?")], stream=True, stream_options={"include_usage": True}))
    text = "".join(chunk.choices[0].delta.content or "" for chunk in chunks[:-1])
    assert text == "You get 25 days of leave.\n\nSources: `leave.md`"
    assert "99 days" not in str(chunks)
    assert [ChatCompletionChunk.model_validate(chunk.to_dict()).to_dict()["usage"] for chunk in chunks[:2]] == [
        None
    ] * 2
    assert (chunks[-2].choices[0].finish_reason, chunks[-1].usage.total_tokens) == ("stop", served.spent())


def test_a_slow_stream_is_kept_alive(serve, monkeypatch):
    monkeypatch.setattr(completions, "KEEP_ALIVE", 0.01)
    go = threading.Event()
    served = serve({"writer": lambda _: go.wait(30) and "Hello there."})
    body = {"model": "signoff", "messages": [user("Hi")], "stream": True}
    with httpx.stream("POST", f"{served.url}/chat/completions", json=body, timeout=30) as response:
        lines = response.iter_lines()
        assert ": keep-alive" in lines
        go.set()
        rest = list(filter(None, lines))
    assert "Hello there." in rest[-3]
    assert rest[-1] == "data: [DONE]"


def test_confirm_is_settled_in_the_chat_across_a_restart(serve, shop):
    chat, before = [], serve(rules=rule("confirm"))
    asked = before.say(chat, REFUND)
    assert "Shall I do this?" in asked.text
    before.stop()
    served = serve(rules=rule("confirm"))
    done = served.say(chat, "yes")
    assert (done.text, len(shop.effects)) == (REFUNDED, 1)
    assert done.usage.total_tokens == served.spent() - asked.usage.total_tokens
    assert served.say(chat[:2], "yes").text == f"{REFUNDED}\n\n{NOT_AGAIN}"
    assert NOT_UNDONE in served.say(chat[:2], "no").text
    assert len(shop.effects) == 1


def test_a_yes_is_no_consent_to_an_action_that_the_history_does_not_show(serve, shop):
    calls = [call("refund", order="1042", amount=amount) for amount in (25, 500)]
    served, chat = serve({"billing": [*calls, "I have refunded 500 on order 1042."]}, rules=rule("confirm")), []
    served.say(chat, REFUND)
    served.say(chat[:], "Refund 500 on order 1042")
    assert "500" in served.say(chat, "yes").text
    assert not shop.effects
    served.say(chat, "yes")
    assert [effect["amount"] for effect in shop.effects] == [500]


@pytest.mark.parametrize("approver", ["approver", "anonymous"])
def test_a_chat_goes_on_while_an_approval_waits_and_its_result_opens_the_next_reply(serve, shop, hook, approver):
    (url, events), chat = hook, []
    served = serve(escalate={"webhook": url})
    assert served.say(chat, REFUND).signoff["outcome"] == "waiting"
    assert served.say(chat, "yes").text == "Hello there."
    assert NOT_AGAIN in served.ask([user(REFUND)]).choices[0].message.content
    [approval] = served.ledger.actions.approvals()
    with ThreadPoolExecutor() as tabs:
        list(tabs.map(served.approve, [approval] * 2, [approver] * 2))
    assert len(shop.effects) == 1
    until(lambda: sorted(event["event"] for event in events) == ["ended", "waiting"])
    regenerated = chat[:]
    assert served.say(chat, "Any news?").text == f"{REFUNDED}\n\nHello there."
    assert served.say(regenerated, "Any news?").text == f"{REFUNDED}\n\nHello there."
    assert served.say(regenerated, "Thanks").text == "Hello there."


def test_an_approval_that_expires_is_announced_once_with_nobody_calling(serve, hook, monkeypatch):
    monkeypatch.setattr(app, "SWEEP", 0.02)
    (url, events), chat = hook, []
    served = serve(escalate={"webhook": url, "expires": 1})
    run = served.say(chat, REFUND).signoff["run"]
    assert until(lambda: [event["outcome"] for event in events if event["event"] == "ended"]) == ["refused"]
    lifecycle.sweep(served.services)
    assert [entry.body["event"] for entry in served.ledger.entries.of_run(run, "notice")] == ["waiting", "ended"]
    assert served.say(chat, "Any news?").text.startswith("Nobody approved this in time")


def test_regenerating_and_editing_repeat_no_effect(serve, shop):
    served, chat = serve(rules=rule("allow")), []
    served.say(chat, "Hi")
    served.say(chat[:], "A poem")
    assert served.say(chat[:], "A poem").usage.total_tokens > 0
    assert served.say(chat[:], REFUND).text == REFUNDED
    again = served.say(chat[:], REFUND)
    assert (NOT_AGAIN in again.text, again.usage.total_tokens) == (True, 0)
    assert NOT_UNDONE in served.say(chat[:], "A poem").text
    edited = served.say(chat, f"{REFUND}, please").text
    assert "This was done: Refund" in edited
    assert NOT_UNDONE in edited
    assert len(shop.effects) == 1
    assert served.say(chat, f"{REFUND}, please").text == REFUNDED
    assert len(shop.effects) == 2


def test_an_edited_first_message_is_held_with_a_chat_id_and_named_as_a_repeat_without(serve, shop):
    served, named = serve(rules=rule("allow")), {"X-OpenWebUI-Chat-Id": "c1"}
    served.say([], REFUND, named)
    assert NOT_UNDONE in served.say([], f"{REFUND}!", named).text
    assert len(shop.effects) == 1
    assert AGAIN in served.say([], f"{REFUND}!").text


def test_chats_that_open_alike_are_kept_apart(serve):
    served, one, two = serve(), [], []
    opened = {served.say(chat, "Hi").signoff["thread"] for chat in (one, two)}
    threads = [served.say(chat, text).signoff["thread"] for chat, text in ((one, "Cats"), (two, "Dogs"))]
    assert set(threads) == opened
    assert len(opened) == 2
    assert served.say(one, "More").signoff["thread"] == threads[0]
    assert "Dogs" not in served.script.requests[-1].text


def test_a_chat_whose_beginning_was_cut_off_keeps_its_thread(serve):
    served, chat = serve({"writer": ["One.", "Two.", "Three."]}), []
    thread = served.say(chat, "Hi").signoff["thread"]
    served.say(chat, "More")
    assert served.say(chat[2:], "And more").signoff["thread"] == thread


def test_users_share_no_thread_and_an_unknown_history_is_not_believed(serve, shop):
    served, chat = serve(rules=rule("confirm")), []
    ann, bob = served.frontend("ann", "bob")
    hers = served.say(chat, REFUND, ann)
    his = served.say(chat[:], "yes", bob, user="ann")
    assert his.signoff["thread"] != hers.signoff["thread"]
    assert "1042" not in served.script.requests[-1].text
    assert not shop.effects
    assert served.say(chat, "yes", ann).text == REFUNDED


def test_only_the_operator_reads_why_a_run_failed(serve):
    down = Response(400, {"error": {"message": "INTERNAL"}})
    served = serve({"writer": down, "chat-task": down})
    assert "INTERNAL" in served.say([], "Hi").text
    [ann] = served.frontend("ann")
    failed = served.say([], "Hi", ann)
    with pytest.raises(openai.InternalServerError) as raised:
        served.say([], TITLE, ann)
    with pytest.raises(openai.APIError, match="The model gave no answer"):
        list(served.ask([user(TITLE)], ann, stream=True))
    assert failed.signoff["outcome"] == "failed"
    assert "INTERNAL" not in f"{failed} {raised.value.body}"


def test_a_title_is_one_cheap_priced_call(serve):
    served = serve({"chat-task": '{"title": "A refund"}'}, rules=rule("allow"))
    reply = served.say([], TITLE, {"Idempotency-Key": "t"})
    assert reply.text == served.say([], TITLE, {"Idempotency-Key": "t"}).text == '{"title": "A refund"}'
    [request], [cost] = served.script.requests, served.ledger.calls.costs()
    assert (request.body["model"], "tools" in request.body) == ("gpt-5-mini", False)
    assert (cost["agent"], cost["usd"] > 0, reply.usage.total_tokens) == ("chat-task", True, served.spent())
    with_files = "### Task:\nRespond to the user query using the provided context.\n<context>x</context>\nHi"
    assert served.say([], with_files).text == "Hello there."


def test_a_long_gap_after_a_tasks_heading_is_refused_like_any_long_message(serve):
    with pytest.raises(openai.BadRequestError, match="shorten it"):
        serve().ask([user(f"### Task:{' ' * 1_000_000}x")])


def test_an_idempotency_key_gets_the_first_result(serve, shop):
    served, key = serve(rules=rule("allow")), {"Idempotency-Key": "k"}
    first, second = (served.say([], REFUND, key) for _ in range(2))
    assert (second.text, second.signoff, second.usage.total_tokens) == (first.text, first.signoff, 0)
    assert len(shop.effects) == 1
    with pytest.raises(openai.BadRequestError, match="another request"):
        served.say([], "Hi", key)


@pytest.mark.parametrize("stream", [True, False])
def test_hanging_up_mid_tool_cancels_the_run_and_the_thread_works(serve, shop, stream):
    slow = '''
        import time

        def refund(order: str, amount: float) -> str:
            """Refund an order."""
            _did("refund", order=order, amount=amount)
            while not LOG.with_name("go").exists():
                time.sleep(0.01)
            return "Refunded."
    '''
    served, chat = serve(rules=rule("allow"), code=slow), []
    thread = served.say(chat, "Hi").signoff["thread"]
    chat.append(user(REFUND))
    try:
        with served.hanging_up(chat, stream):
            until(lambda: shop.effects)
        [run] = until(lambda: [row for row in history.recent(served.ledger.db, 1) if row["status"] == "stopped"])
        assert run["usd"] > 0
        after = served.say([*chat, {"role": "assistant", "content": ""}], "Still there?")
        assert (after.signoff["thread"], after.signoff["outcome"]) == (thread, "done")
        assert "may or may not have happened" in after.text
        assert NOT_AGAIN in served.ask(chat).choices[0].message.content
        assert len(shop.effects) == 1
    finally:
        (shop.folder / "go").touch()


def test_a_run_that_pauses_and_resumes_while_langfuse_stalls_is_one_trace(langfuse, serve):  # noqa: F811
    langfuse.answering.clear()
    served, chat = serve(rules=rule("confirm")), []
    served.say(chat, REFUND)
    assert served.say(chat, "yes").text == REFUNDED
    langfuse.answering.set()
    assert len(langfuse.got("generation")) == 2
    assert len({span["trace"] for span in langfuse.spans}) == 1
    assert "ERROR" not in [span.get("level") for span in langfuse.spans]


def test_fifty_conversations_are_under_way_at_once(serve):
    everybody = threading.Barrier(50, timeout=50)
    served = serve({"writer": lambda _: f"You are number {everybody.wait()}."})
    with ThreadPoolExecutor(50) as people:
        replies = list(people.map(lambda _: served.say([], "Hi"), range(50)))
    assert [reply.signoff["outcome"] for reply in replies] == ["done"] * 50
    assert len({reply.signoff["thread"] for reply in replies}) == 50


def test_a_picture_that_the_client_sends_again_is_taken_in_once_and_finds_its_thread(serve):
    served, chat = serve(), []
    first = served.say(chat, [part(photo())]).signoff["thread"]
    assert served.say(chat, "It is order 1042").signoff["thread"] == first
    assert [len(sent(request)) for request in served.script.requests] == [1, 1]
    assert len(served.ledger.db.rows("SELECT 1 FROM entries WHERE kind = 'picture'")) == 1
    other = served.say([], [part(photo(colour="blue"))]).signoff["thread"]
    assert served.say(chat[:2], "And this?").signoff["thread"] == first != other
    with pytest.raises(openai.BadRequestError, match="do not open links"):
        served.say([], [{"type": "image_url", "image_url": {"url": f"{served.url}/a.jpg"}}])
