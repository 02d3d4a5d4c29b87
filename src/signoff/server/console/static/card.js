// One approval. Every decision carries the digest of what the card shows.

import { address } from "./address.js";
import { get, post } from "./api.js";
import { denial, edit } from "./decision.js";
import { button, fill, h, onChange } from "./dom.js";
import { reasons, story, subject, visible } from "./grounds.js";
import { pill, when } from "./words.js";

const waits = (it) => ["waiting", "unknown"].includes(it.status);
const question = (it) => `${it.digest} ${it.expires} ${it.long}`;
const AFTERWARDS = { done: "done", permitted: "about to run", begun: "running", failed: "it failed", undone: "undone later",
  to_undo: "being undone", undoing: "being undone", undo_failed: "done. Its undo failed" };

function wording(it) {
  if (it.status === "unknown") {
    const hint = "Either answer only records what you found. Neither runs it again.";
    return { title: `Did this happen? ${visible(it.text || it.tool)}`, tag: ["Outcome unknown", "bad"], yes: "It happened", no: "It did not happen", hint,
      done: "Recorded: it happened.", failed: "Recorded: it did not happen." };
  }
  if (it.kind === "hold") {
    return { title: `A run ${waits(it) ? "is" : "was"} paused`, tag: ["Paused", "info"], yes: "Resume", no: "End the run", done: "Resumed.", denied: "The run was ended." };
  }
  if (it.tool === "let_worker_go_on" && it.kind === "answer") {
    return { title: `May ${it.worker} go on?`, tag: ["Checkpoint", "info"], yes: "Let it go on", no: "Stop it", done: "It went on.", denied: "It was stopped." };
  }
  if (it.kind === "answer") {
    return { title: `An answer from ${it.worker} ${waits(it) ? "is" : "was"} held`, tag: ["Held answer", "info"], yes: "Release", no: "Withhold", done: "Released.", denied: "Withheld." };
  }
  const tag = { irreversible: ["Irreversible", "warning"], reversible: ["Reversible", ""], read: ["Only reads", ""] }[it.effect];
  return { title: visible(it.text), tag, yes: "Approve", no: "Deny", done: "Approved and done.", denied: "Denied.",
    hint: it.level === "confirm" && (it.own ? "You can confirm this in your chat." : `${it.requester} can confirm this in their chat.`) };
}

/** Who decided and with which values, as the ledger has it. The first is the tone. */
function fate(it) {
  const by = it.decided_by && ` by ${it.decided_by}`;
  const at = by && it.decided_at && [" (", when(it.decided_at), ")"];
  if (waits(it)) return ["warning", h("p", `It has changed, and waits for another decision. ${it.reason}`)];
  if (it.status === "denied" && !by) return ["", h("p", `It did not go ahead${it.reason ? `: ${it.reason}` : "."}`)];
  if (it.standing === "denied") {
    const did = it.status === "failed" ? "Recorded as not done" : it.decided_by === it.requester && it.level === "confirm" ? "Withdrawn"
      : { call: "Denied", answer: it.again ? "Sent back" : "Withheld", hold: "Ended" }[it.kind];
    return ["", h("p", did, by, at, ".", it.again && it.kind === "call" && " The customer may ask again."),
      it.note && h("p", `Note for the worker: ${it.note}`), it.told && h("p", `Message to the customer: ${it.told}`)];
  }
  if (it.kind !== "call") return ["good", h("p", it.kind === "hold" ? "Resumed" : it.edited ? "Edited and released" : "Released", by, at, ".")];
  const changed = it.args.filter((arg) => arg.was !== null).map((arg) => visible(`${arg.name} ${arg.text} (was ${arg.was})`));
  return [it.status === "done" ? "good" : "warning",
    h("p", by ? "Approved" : "Permitted", by, at, changed.length ? ` with ${changed.join(", ")}` : " as proposed", `, and ${AFTERWARDS[it.status]}.`),
    ["failed", "undo_failed"].includes(it.status) && h("p", it.reason)];
}

const head = (it, words, whole) => [
  h("header", h("h2", whole ? words.title : h("a", { href: address("approvals", {}, it.id) }, words.title)), pill(...words.tag),
    it.expires && h("span.expiry.muted", "Expires ", when(it.expires))),
  h("p.muted", `Asked by ${it.requester}`, it.customer !== it.requester && ` for ${it.customer}`, " · ", when(it.asked),
    h("span.to-run", " · ", h("a", { href: address("runs", {}, it.run) }, "See the run"))),
];

function link(it) {
  const element = h("article.card.approval", head(it, wording(it)),
    h("p", h("a", { href: address("approvals", {}, it.id) }, "This is too long for the list. Open it")));
  return { element, update: (now) => question(now) === question(it), gone: () => element.remove() };
}

function card(it, whole) {
  const words = wording(it);
  const [top, middle, bottom] = [h("div.part"), h("div.part"), h("div.part")];
  const [foot, trouble, outcome] = [h("fieldset"), h("p.notice.bad", { role: "alert" }), h("div.outcome", { role: "status", tabindex: -1 })];
  const element = h("article.card.approval", top, middle, bottom, foot, trouble, outcome);
  // Each part is drawn again only when it has changed, so that a refresh takes neither the focus nor the place in a text.
  const drawTop = onChange((now) => fill(top, head(now, wording(now), whole), subject(now)));
  const drawStory = onChange((now) => fill(middle, story(now, whole)));
  const drawReasons = onChange((why) => fill(bottom, reasons(why)));
  const drawFate = onChange((now) => settle(...fate(now)));
  let [busy, mine] = [false, false];

  function show({ conversation, records, cut, pictures, ...now }) {
    drawTop(now);
    if (conversation.length || !middle.hasChildNodes()) drawStory({ ...it, conversation, records, cut, pictures });
    // A denial replaces the reason, so the one that was shown stays.
    const { reason, evidence, owners } = waits(it) || now.status === "done" ? it : { ...now, reason: "" };
    drawReasons({ reason, evidence, owners, waits: waits(now) });
  }

  function settle(tone, ...said) {
    foot.disabled = true;
    element.classList.add("settled");
    fill(outcome, h(`div.notice.${tone}`, said));
  }

  async function decide(decision) {
    if (foot.disabled) return;
    const focused = document.activeElement;
    foot.disabled = busy = true;
    fill(trouble);
    fill(outcome, h("p.working", `You chose “${decision.approve ? words.yes : it.own ? "Withdraw" : words.no}”. The result shows when the run has its reply…`));
    try {
      const { action, answer, notices } = await post(`approvals/${it.id}`, { ...decision, digest: it.digest });
      const meant = decision.approve ? "done" : it.status === "unknown" ? "failed" : "denied";
      const [tone, ...said] = fate(action);
      if (!waits(action)) show(action);
      settle(action.status === meant ? tone : "warning", action.status === meant && h("b", words[meant]), said,
        answer && h("p", `The reply to ${it.customer}: ${answer}`), notices.map((notice) => h("p", notice)));
    } catch (error) {
      if (error.status !== 409) {
        foot.disabled = busy = false;
        fill(outcome);
        fill(trouble, error.message);
        focused.focus();
        return trouble.scrollIntoView({ block: "nearest" });
      }
      const now = await current();
      if (now && !waits(now)) show(now);
      const changed = now && question(now) !== question(it);
      settle("warning", changed ? [h("b", "Your decision came too late, and changed nothing."), fate(now).slice(1)] : error.message);
    }
    [busy, mine] = [false, true];
    outcome.focus({ preventScroll: true });
    outcome.scrollIntoView({ block: "nearest" });
  }

  const current = () => get(`approvals/${it.id}`).catch(() => null);

  function form({ fields, kind, label, decision }, place) {
    const onsubmit = (event) => (event.preventDefault(), decide(decision()));
    const back = () => (offer(), fill(trouble), foot.querySelectorAll("button")[place].focus());
    fill(foot, h("form", { onsubmit, onkeydown: (event) => event.key === "Escape" && back() },
      h("div.fields", fields), h("div.row", h(`button.${kind}`, label), button("quiet", "Cancel", back))));
    foot.querySelector("input, textarea, select").focus();
    foot.scrollIntoView({ block: "nearest" });
  }

  function offer() {
    const may = (option) => it.options.includes(option);
    const barred = it.own ? "You asked for this, so the evidence and the decision are another approver's." : "Only its owner can decide this.";
    const hint = may("approve") || (it.own && it.level === "confirm") ? words.hint : barred;
    const no = it.own ? "Withdraw" : words.no;
    const choices = [
      may("approve") && ["primary", words.yes, () => decide({ approve: true })],
      may("edit") && it.fields.length > 0 && ["", "Edit", (place) => form(edit(it), place)],
      may("reject") && ["", no, (place) => form(denial(it, no), place)],
    ].filter(Boolean);
    fill(foot, h("div.row", choices.map(([kind, label, choose], place) => button(kind, label, () => choose(place))), hint && h("span.muted", hint)));
  }

  /** False if `now` is another question, which needs a card of its own. */
  function update(now) {
    if (now.long || (waits(now) && question(now) !== question(it))) return false;
    if (busy || mine || (foot.disabled && waits(now))) return true;
    show(now);
    if (!waits(now)) drawFate(now);
    return true;
  }

  async function gone() {
    if (foot.disabled) return;
    const now = await current();
    if (foot.disabled) return;
    if (!now) return settle("", "This is no longer in the list.");
    if (question(now) !== question(it)) return waits(now) ? drawFate(now) : update(now);
    if (!foot.querySelector("form")) settle("", h("a", { href: address("approvals", {}, it.id) }, "This still waits, on another page. Open it"));
  }

  if (waits(it)) offer();
  update(it);
  return { element, update, gone };
}

/** A settled card stays where it is and a new one comes last, so that no button moves under a click, unless the list is `ordered`. */
export function cardList({ whole = false, ordered = false } = {}) {
  const [element, cards] = [h("div.stack"), new Map()];
  function update(approvals) {
    const listed = new Map(approvals.map((it) => [it.id, it]));
    for (const [id, shown] of cards) {
      if (listed.has(id) && shown.update(listed.get(id))) continue;
      if (ordered && !shown.element.contains(document.activeElement)) shown.element.remove();
      else shown.gone();
      cards.delete(id);
    }
    approvals.forEach((it, place) => {
      if (cards.has(it.id)) return;
      const next = ordered && approvals.slice(place).find((other) => cards.has(other.id));
      cards.set(it.id, it.long ? link(it) : card(it, whole));
      element.insertBefore(cards.get(it.id).element, next ? cards.get(next.id).element : null);
    });
  }
  return { element, update };
}
