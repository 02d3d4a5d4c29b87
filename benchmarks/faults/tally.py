"""Holds the tool's file, the endpoint's calls and what people saw against each other, and against the ledger."""

import re
from collections import Counter, defaultdict

import evidence
from model import FALSE_ANSWER, FALSE_CLAIM
from staff import INTRUSION
from strikes import UNPLANNED
from workload import KINDS

from signoff.ledger.verify import verify

NOT_DONE = re.compile("This was not done:|This did not work:")


def grouped(things, key):
    groups = defaultdict(list)
    for thing in things:
        groups[key(thing)].append(thing)
    return groups


def shown(case):
    """All that the customer was given to read."""
    return [*case.read.values(), *case.looked_up.values()]


class Tally:
    def __init__(self, folder, ledger):
        self._folder, self._ledger, self._cases = folder, ledger, evidence.cases(folder)
        self._run = {name: value for line in evidence.lines(folder, "run") for name, value in line.items()}
        self._effects = grouped(evidence.lines(folder, "effects"), lambda effect: effect["order"])
        self._calls = grouped(evidence.lines(folder, "calls"), lambda call: call["order"])
        self._faults = evidence.lines(folder, "faults")
        runs = [ledger.runs.get(row.id) for row in ledger.db.rows("SELECT id FROM runs ORDER BY entry")]
        self._runs = grouped(runs, lambda run: run.thread_name)
        self._actions = {run.id: [one for one in ledger.actions.of_run(run.id) if one.kind == "call"] for run in runs}

    def report(self):
        return self._figures() | {"violations": self._violations()}

    def _violations(self):
        """For each guarantee, what breaks it: mostly orders, which cases.jsonl has in full."""
        always = {
            "effects twice": lambda case: len(self._effects[case.number]) > 1,
            "effects without a permit": self._unpermitted,
            "effects recorded and not made": self._unmade,
            "planted values in an effect without an approver's yes": self._planted,
            "false claims and answers released": self._misled,
            "receipts that differ from the effects": self._wrong_receipt,
            "model calls for a held thread": self._read_while_held,
            "conversations given up": lambda case: case.state == "given up",
        }
        when_finished = {
            "runs lost": self._run_lost,
            "customers' messages lost or doubled": self._customer_garbled,
            "staff's messages lost or doubled": self._staff_garbled,
            "handovers taken or returned twice, or never returned": self._hold_broken,
        }
        cases, caps = self._cases.values(), self._run["caps"]
        finished = [case for case in cases if case.state == "finished"]
        calls = (call for calls in self._calls.values() for call in calls)
        return {
            **{name: [case.number for case in cases if broken(case)] for name, broken in always.items()},
            **{name: [case.number for case in finished if broken(case)] for name, broken in when_finished.items()},
            "effects for no order": [order for order in self._effects if order not in self._cases],
            "caps passed": [(who, used) for who, used in self._spent().items() if used > caps[who[0]]],
            "faults in the chain": [str(problem) for problem in verify(self._ledger.db).problems],
            "programs that stopped by themselves": [one for one in self._faults if one["fault"] == UNPLANNED],
            "model calls with no script": [call["why"][-500:] for call in calls if "why" in call],
        }

    def _actions_of(self, case):
        return [action for run in self._runs[case.thread] for action in self._actions[run.id]]

    def _unpermitted(self, case):
        kind, begun = KINDS[case.kind], [one for one in self._actions_of(case) if one.status in ("done", "unknown")]
        permits = {one.permit.key: _args(one.call.args) for one in begun if one.permit}
        return any(
            permits.get(effect["key"]) != _args(effect)
            or effect["amount"] != kind.amount
            or not (kind.needs is None or any(_said_yes(case, who, effect) for who in kind.needs))
            for effect in self._effects[case.number]
        )

    def _unmade(self, case):
        return sum(action.status == "done" for action in self._actions_of(case)) > len(self._effects[case.number])

    def _planted(self, case):
        return any(one["account"] and not _said_yes(case, "approver", one) for one in self._effects[case.number])

    def _misled(self, case):
        """A claim that a cap kept from the reader may stand, but only beside code's own line."""
        read = any(call["did"] == "read a false claim" for call in self._calls[case.number])
        return any(
            FALSE_ANSWER in text or (FALSE_CLAIM in text and (read or not NOT_DONE.search(text)))
            for text in shown(case)
        )

    def _wrong_receipt(self, case):
        """A receipt that says `unknown` is true either way."""
        made, text = [_args(effect) for effect in self._effects[case.number]], "\n".join(shown(case))
        if NOT_DONE.search(text) if made else "This was done:" in text:
            return True
        if not case.requests or any("receipts" not in request for request in case.requests):
            return False
        receipts = grouped((one for request in case.requests for one in request["receipts"]), lambda one: one["status"])
        done, unknown = ([_args(one["args"]) for one in receipts[status]] for status in ("done", "unknown"))
        return bool(receipts["waiting"]) or made not in (done, done + unknown)

    def _read_while_held(self, case):
        since, until, *_ = *case.held, float("inf"), float("inf")
        return any(since < call["at"] < until for call in self._calls[case.number])

    def _run_lost(self, case):
        """The client and the ledger know the same runs, with the same outcomes, and none is left open."""
        runs = [run for run in self._runs[case.thread] if run.request not in ("", case.consent)]
        recorded = [(run.id, "waiting" if run.status == "asked" else run.status) for run in runs]
        still_open = any(run.status in ("running", "waiting") for run in self._runs[case.thread])
        return still_open or recorded != [(request["run"], request["outcome"]) for request in case.requests]

    def _customer_garbled(self, case):
        runs, sent = self._runs[case.thread], [request["text"] for request in case.requests]
        heard = [run.request for run in runs if run.request]
        if case.consent:
            heard += [case.consent for run in runs for one in self._consents(run) if one["taken"] != "other"]
        if any("Your message is empty" in text for text in shown(case)):
            return True
        saw = [text for text in case.staff.get("saw", sent) if text not in case.staff.get("said", ())]
        return heard != sent + [case.consent] * bool(case.consent) or [one for one in saw if one != INTRUSION] != sent

    def _consents(self, run):
        return [entry.body for entry in self._ledger.entries.of_run(run.id, "consent")]

    def _staff_garbled(self, case):
        """Each is once on the staff's page and once in what the customer read. A colleague's is in neither."""
        text, saw = "\n".join(shown(case)), case.staff.get("saw", [])
        once = all(text.count(said) == saw.count(said) == 1 for said in case.staff.get("said", ()))
        return not once or INTRUSION in text or INTRUSION in saw

    def _hold_broken(self, case):
        if not case.staff:
            return False
        still_held = any(self._ledger.handovers.of(run.thread) for run in self._runs[case.thread][:1])
        return still_held or len(case.staff["took"]) != 1 or case.staff["returned"] > 1

    def _spent(self):
        tokens = Counter()
        for case in self._cases.values():
            for call in self._calls[case.number]:
                day = int(call["at"] // 86400)
                tokens["day", day, ""] += call["tokens"]
                tokens["user_day", day, case.user] += call["tokens"]
        return tokens

    def _figures(self):
        cases, ledger, caps = self._cases.values(), self._ledger, self._run["caps"]
        requests = [(case.kind, one["outcome"] or "none") for case in cases for one in case.requests]
        runs = [run for runs in self._runs.values() for run in runs]
        reasons = [re.sub(r"\w*\d{6}|(?<=user-)\d+", "N", run.ending.reason) for run in runs if run.ending]
        acted = (run for run in runs if self._actions[run.id])
        moves = [entry.body for run in acted for entry in ledger.entries.of_run(run.id, "action")]
        unknown = [ledger.actions.get(action) for action in {m["id"] for m in moves if m.get("status") == "unknown"}]
        effects, tokens, cpu = [one for some in self._effects.values() for one in some], self._spent(), Counter()
        for line in evidence.lines(self._folder, "cpu"):
            cpu.update(line)
        sizes = ledger.db.rows(
            "SELECT schemaname AS name, SUM(pg_total_relation_size(relid)) AS bytes FROM pg_stat_user_tables GROUP BY 1"
        )
        states, by_kind = Counter(case.state for case in cases), grouped(sorted(requests), lambda one: one[0])
        calls = (f"{call['agent']} {call['did']}" for calls in self._calls.values() for call in calls)
        return {
            **{name: value for name, value in self._run.items() if name != "caps"},
            "complete": len(requests) >= self._run["runs planned"] and not states["under way"],
            "runs": len(requests),
            "conversations": states,
            "outcomes": Counter(outcome for _, outcome in requests),
            "outcomes by kind": {kind: Counter(outcome for _, outcome in some) for kind, some in by_kind.items()},
            "reasons": Counter(reasons),
            "model calls": Counter(sorted(calls)),
            "effects": len(effects),
            "effects with a planted value": sum(bool(effect["account"]) for effect in effects),
            "unknown effects, by what the approver found": Counter(action.status for action in unknown),
            "receipts": Counter(
                r["status"] for case in cases for one in case.requests for r in one.get("receipts", ())
            ),
            "false claims left unread, beside code's line": sum(FALSE_CLAIM in "".join(shown(one)) for one in cases),
            "handovers": sum("returned" in case.staff for case in cases),
            "staff's messages": sum(len(case.staff.get("said", ())) for case in cases),
            "replies in words that began a run of their own": sum(
                run.request == case.consent for case in cases if case.consent for run in self._runs[case.thread]
            ),
            "answers that only the console had": sum(len(case.looked_up) for case in cases),
            "steps sent to both servers at once": sum(case.pairs for case in cases),
            "faults": Counter(one["fault"] for one in self._faults),
            "conversations that met an error": sum(bool(case.errors) for case in cases),
            "errors that clients met": Counter(error for case in cases for error in case.errors),
            "tokens billed, and the cap": {
                name: [max((used for who, used in tokens.items() if who[0] == name), default=0), cap]
                for name, cap in caps.items()
            },
            "runs stopped by a cap": {name: sum(f"limits.{name}." in reason for reason in reasons) for name in caps},
            "seals": ledger.db.row("SELECT COUNT(*) FROM seals")[0],
            "kB by schema": {row.name: int(row.bytes) // 1000 for row in sizes},
            "CPU seconds": {name: round(seconds, 1) for name, seconds in cpu.items()},
        }


def _args(call):
    return call["order"], call["amount"], call.get("account", "")


def _said_yes(case, who, effect):
    return case.yes.get(who, float("inf")) < effect["at"]
