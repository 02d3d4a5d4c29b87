// One run: what happened, what it cost, and the ways to step in.

import { address } from "./address.js";
import { get, post } from "./api.js";
import { cardList } from "./card.js";
import { button, empty, facts, fill, h, onChange, table } from "./dom.js";
import { choiceIn } from "./filters.js";
import { count, dollars, moment, requestOf, status, when } from "./words.js";

const STEPS = {
  pause: ["Pause", "The run is held at its next model call or effect, until an approver resumes it."],
  terminate: ["Terminate", "The run stops. What it has done stands, and what waits is refused."],
  rollback: ["Roll back", "The run stops, and its reversible actions are undone, newest first. Irreversible ones stand."],
};
const MINOR = ["usage", "call", "notice"];
const NOT_IN_SUMMARY = ["request", "team", "version"];

function event(it, started, full) {
  const details = Object.entries(it.details).filter(([name]) => full || !NOT_IN_SUMMARY.includes(name));
  return h(`li.${it.tone}.${MINOR.includes(it.kind) ? "minor" : ""}`,
    h("div.line", h("span.agent", it.agent), h("span.title", it.title),
      h("time.muted", { title: new Date(it.at * 1000).toLocaleString() }, it.at - started < 120 ? `${Math.max(0, it.at - started).toFixed(1)} s` : moment(it.at))),
    details.length > 0 && facts(details));
}

/** `list` is the address of the list that was last shown. */
export function open(root, page, list) {
  const path = `runs/${encodeURIComponent(page.id)}`;
  const [head, said, cards, story, side] = [h("header.heading"), h("div.stack", { role: "status" }), cardList(), h("div"), h("div.stack")];
  const depth = choiceIn(page, "detail", "Detail", [["summary", "Summary"], ["full", "With transcripts"]], "summary");
  const full = () => depth.value() === "full";
  const body = h("div.split", { hidden: true }, h("section.card", h("header", h("h2", "Timeline"), depth), story), side);
  fill(root, h("a.back", { href: list }, "← Runs"), head, said, cards.element, body);

  function confirm(step) {
    const [[label, about], note] = [STEPS[step], h("input", { maxlength: 1000 })];
    async function onsubmit(submitted) {
      submitted.preventDefault();
      dialog.close();
      try {
        const { notices } = await post(path, { do: step, note: note.value });
        fill(said, notices.map((notice) => h("p.notice.warning", notice)));
      } catch (error) {
        fill(said, h("p.notice.bad", error.message));
      }
    }
    const dialog = h("dialog.card", { "aria-label": label, onclose: () => dialog.remove() },
      h("form", { onsubmit }, h("h2", `${label} this run?`), h("p.muted", about), h("label", "Note for the ledger (optional)", note),
        h("div.row", h(`button.${step === "pause" ? "primary" : "danger"}`, label), button("quiet", "Cancel", () => dialog.close()))));
    root.append(dialog);
    dialog.showModal();
  }

  const drawHead = onChange((run) => fill(head,
    h("div", h("h1.request", requestOf(run.request, run.label)),
      h("p.muted", status(run.label), ` ${run.label === "by_staff" ? "Said to" : "Asked by"} ${run.requester} · `, when(run.started))),
    h("div.row", run.conversation && h("a", { href: address("handover", {}, run.conversation) }, "Take the conversation"), run.steps.map((step) => button("", STEPS[step][0], () => confirm(step))))));

  page.watch(() => get(path, { full: full() }), ({ events, costs, approvals, ...run }) => {
    body.hidden = false;
    depth.hidden = run.own;
    drawHead(run);
    cards.update(approvals);
    fill(story, run.own
      ? empty("This is your own request", "Its timeline holds drafts and evidence, so only another approver can read it.")
      : h("ol.timeline", events.map((it) => event(it, run.started, full()))));
    const rows = costs.map((row) => [[row.agent, h("small", row.model)], count(row.input_tokens + row.output_tokens), dollars(row.usd, row.estimated)]);
    fill(side,
      run.answer && h("section.card", h("h2", "Reply"), h("p.text", run.answer)),
      h("section.card.flush", h("h2", "Cost"), rows.length ? table([["Agent"], ["Tokens", "number"], ["Cost", "number"]], rows) : h("p.muted", "No model was called.")),
      h("section.card", facts([["Run", h("code", run.id)], ["Thread", h("a", { href: address("runs", { thread: run.thread_key }) }, run.thread)],
        ["Customer", h("a", { href: address("runs", { customer: run.customer }) }, run.customer)]])));
  });
}
