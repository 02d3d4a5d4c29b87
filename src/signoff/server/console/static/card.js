// One approval. Every decision carries the digest of what the card shows.

import { post } from "./api.js";
import { button, facts, fill, h } from "./dom.js";
import { gallery } from "./pictures.js";
import { pill, when } from "./words.js";

function wording(it) {
  if (it.status === "unknown") {
    const hint = "Either answer only records what you found. Neither runs it again.";
    return { title: `Did this happen? ${visible(it.text || it.tool)}`, tag: ["Outcome unknown", "bad"], yes: "It happened", no: "It did not happen", hint,
      done: "Recorded: it happened.", failed: "Recorded: it did not happen." };
  }
  if (it.kind === "hold") {
    return { title: "A run is paused", tag: ["Paused", "info"], yes: "Resume", no: "End the run", done: "Resumed.", denied: "The run was ended." };
  }
  if (it.tool === "let_worker_go_on" && it.kind === "answer") {
    return { title: `May ${it.worker} go on?`, tag: ["Checkpoint", "info"], yes: "Let it go on", no: "Stop it", done: "It went on.", denied: "It was stopped." };
  }
  if (it.kind === "answer") {
    return { title: `An answer from ${it.worker} is held`, tag: ["Held answer", "info"], yes: "Release", no: "Withhold", done: "Released.", denied: "Withheld." };
  }
  const tag = { irreversible: ["Irreversible", "warning"], reversible: ["Reversible", ""], read: ["Only reads", ""] }[it.effect];
  return { title: visible(it.text), tag, yes: "Approve", no: "Deny", done: "Approved and done.", denied: "Denied.",
    hint: it.level === "confirm" && (it.own ? "You can confirm this in your chat." : `${it.requester} can confirm this in their chat.`) };
}

// A character that is invisible, or turns text round, could make an argument read as another.
const visible = (text) => text.replace(/\p{Cf}/gu, (one) => `\\u{${one.codePointAt(0).toString(16)}}`);

/** The text, with the first place of each part marked. */
function marked(text, parts) {
  const part = parts.find((one) => one && text.includes(one));
  if (!part) return text;
  const [at, rest] = [text.indexOf(part), parts.filter((one) => one !== part)];
  return [marked(text.slice(0, at), rest), h("mark", part), marked(text.slice(at + part.length), rest)];
}

function card(it) {
  const words = wording(it);
  const [foot, trouble, outcome] = [h("fieldset"), h("p.notice.bad", { role: "alert" }), h("div.outcome", { role: "status", tabindex: -1 })];
  const element = h("article.card.approval",
    h("header", h("h2", words.title), pill(...words.tag), it.expires && h("span.expiry.muted", "Expires ", when(it.expires))),
    h("p.muted", `Asked by ${it.requester} · `, when(it.asked), h("span.to-run", " · ", h("a", { href: `#runs/${it.run}` }, "See the run"))),
    it.kind === "call" && h("dl.args",
      h("div.call", h("dt", `The exact call, from ${it.worker}`), h("dd", it.tool)),
      it.args.map((arg) => h("div", h("dt", visible(arg.name)), h("dd", visible(arg.text))))),
    gallery(it.run, it.pictures, "The user's picture"),
    it.draft && h("dl.args", h("div", h("dt", "The draft"), h("dd.draft", marked(it.draft, it.marks.map((one) => one.sentence))))),
    it.marks.map((one) => h("dl.args.beside",
      h("div", h("dt", "In doubt"), h("dd.draft", h("mark", one.sentence))),
      h("div", h("dt", one.source ? `The passage, in ${one.source}` : "The passage"),
        h("dd.draft", one.passage ? marked(one.passage, [one.quote]) : "No source has its wording.")))),
    facts([
      ["Why it waits", it.reason],
      ["Evidence", it.evidence && h("div.evidence", { tabindex: 0, role: "group", "aria-label": "Evidence" }, it.evidence.replaceAll(") gave: ", ") gave:\n"))],
      ["Owner", it.owners.join(" or ") || "Any approver"],
    ]),
    foot, trouble, outcome);
  let touched = false;

  function settle(tone, ...said) {
    foot.disabled = true;
    element.classList.add("settled");
    fill(outcome, h(`div.notice.${tone}`, said));
  }

  async function decide(decision) {
    if (foot.disabled) return;
    foot.disabled = touched = true;
    fill(trouble);
    fill(outcome, h("p.working", `You chose “${decision.approve ? words.yes : it.own ? "Withdraw" : words.no}”. The result shows when the run has its reply…`));
    try {
      const { action, answer, notices } = await post(`approvals/${it.id}`, { ...decision, digest: it.digest });
      const meant = decision.approve ? "done" : it.status === "unknown" ? "failed" : "denied";
      const said = action.status === meant ? words[meant] : `Now ${action.status}: ${action.reason}`;
      settle(action.status !== meant ? "warning" : decision.approve ? "good" : "",
        h("b", said), answer && h("p", `The reply to ${it.requester}: ${answer}`), notices.map((notice) => h("p", notice)));
      outcome.focus({ preventScroll: true });
      outcome.scrollIntoView({ block: "nearest" });
    } catch (error) {
      if (error.status === 409) return settle("warning", error.message);
      foot.disabled = touched = false;
      fill(outcome);
      fill(trouble, error.message);
    }
  }

  function form(fields, kind, label, decision) {
    const onsubmit = (event) => (event.preventDefault(), decide(decision()));
    const back = () => (offer(), fill(trouble), foot.querySelector("button").focus());
    fill(foot, h("form", { onsubmit, onkeydown: (event) => event.key === "Escape" && back() },
      h("div.fields", fields), h("div.row", h(`button.${kind}`, label), button("quiet", "Cancel", back))));
    foot.querySelector("input, textarea").focus();
    foot.scrollIntoView({ block: "nearest" });
  }

  function edit() {
    const fields = it.args.filter((arg) => arg.editable).map((arg) => {
      const input = Object.assign(h(/[\r\n]|.{80}/.test(arg.text) ? "textarea" : "input", { spellcheck: "false" }), { value: arg.text });
      return { name: arg.name, input, was: input.value };
    });
    const edits = () => Object.fromEntries(fields.filter((one) => one.input.value !== one.was).map((one) => [one.name, one.input.value]));
    form(fields.map((one) => h("label", one.name, one.input)), "primary", "Approve with edits", () => ({ approve: true, edits: edits() }));
  }

  function reject() {
    const note = h("input", { maxlength: 1000 });
    form(h("label", "Note (optional). The worker may pass it on.", note), "danger", it.own ? "Withdraw" : words.no, () => ({ approve: false, note: note.value }));
  }

  function offer() {
    const may = (option) => it.options.includes(option);
    const barred = it.own ? "You asked for this, so the evidence and the decision are another approver's." : "Only its owner can decide this.";
    const hint = may("approve") || (it.own && it.level === "confirm") ? words.hint : barred;
    fill(foot, h("div.row",
      may("approve") && button("primary", words.yes, () => decide({ approve: true })),
      may("edit") && it.args.some((arg) => arg.editable) && button("", "Edit", edit),
      may("reject") && button("", it.own ? "Withdraw" : words.no, reject),
      hint && h("span.muted", hint)));
  }

  offer();
  return { element, gone: () => touched || settle("", "This no longer waits: it was decided elsewhere, or it expired.") };
}

/** A settled card stays where it is, so that no other card's button moves under a click. */
export function cardList() {
  const [element, cards] = [h("div.stack"), new Map()];
  function update(approvals) {
    const waiting = new Map(approvals.map((it) => [`${it.id} ${it.digest} ${it.expires}`, it]));
    for (const [key, shown] of cards) {
      if (waiting.has(key)) continue;
      shown.gone();
      cards.delete(key);
    }
    for (const [key, it] of waiting) {
      if (!cards.has(key)) element.append(cards.set(key, card(it)).get(key).element);
    }
  }
  return { element, update };
}
