// What a card shows for the decision: like actions, the call or the draft, the conversation and the records.

import { address } from "./address.js";
import { facts, h } from "./dom.js";
import { gallery } from "./pictures.js";
import { when } from "./words.js";

// A character that is invisible, or turns text round, could make an argument read as another.
export const visible = (text) => text.replace(/\p{Cf}/gu, (one) => `\\u{${one.codePointAt(0).toString(16)}}`);

/** The text, with the first place of each part marked. */
function marked(text, parts) {
  const part = parts.find((one) => one && text.includes(one));
  if (!part) return text;
  const [at, rest] = [text.indexOf(part), parts.filter((one) => one !== part)];
  return [marked(text.slice(0, at), rest), h("mark", part), marked(text.slice(at + part.length), rest)];
}

const STANDS = { waiting: "is waiting", done: "was done" };

const duplicate = (other) => h("p.notice.warning.duplicate",
  h("b", `${other.same ? "The same" : "Nearly the same"} action ${STANDS[other.status] ?? "may have been done"} in another of this customer's chats`),
  " (", when(other.at), other.decided_by && `, approved by ${other.decided_by}`, "): ",
  h("a", { href: address("approvals", {}, other.id) }, visible(other.text)));

const withStaff = ({ id, by }) => h("p.notice.info", by ? `${by} holds this conversation. ` : "This conversation waits for staff. ",
  h("a", { href: address("handover", {}, id) }, "Open it"));

const scrolling = (kind, label, ...children) => h(`div.${kind}`, { tabindex: 0, role: "group", "aria-label": label }, children);

function conversation(it) {
  const names = new Map([["user", it.customer], ["team", "The team"]]);
  const said = it.conversation.map((one, place) => [
    one.when === "after" && it.conversation[place - 1]?.when !== "after" && h("p.since", "Said since"),
    h(`div.remark.${one.when}.${one.who === "user" ? "user" : ""}`, h("small", names.get(one.who) ?? `${one.who} (staff)`), h("p.text", one.text)),
  ]);
  // The box starts at its end, where the request is.
  return h("section", h("h3", "Conversation"), scrolling("dialogue", "Conversation", h("div", said)));
}

const records = (it) => h("section", h("h3", "Records looked up"), it.records.length
  ? scrolling("records", "Records looked up", it.records.map((one) => h("div", h("code", visible(one.call)),
    one.fields ? facts(one.fields.map((pair) => pair.map(visible))) : h("p.text", visible(one.text)))))
  : h("p.muted", "Nothing was looked up in this chat."));

export function subject(it) {
  const released = it.kind === "answer" && it.args.find((arg) => arg.name === "answer");
  return [
    it.duplicates.map(duplicate),
    it.handover && withStaff(it.handover),
    it.kind === "call" && h("dl.args",
      h("div.call", h("dt", `The exact call, from ${it.worker}`), h("dd", it.tool)),
      it.args.map((arg) => h("div", h("dt", visible(arg.name)), h("dd", visible(arg.text), arg.was !== null && h("small", ` was ${visible(arg.was)}`))))),
    released && h("dl.args", h("div", h("dt", `Released in the words of ${it.decided_by}`), h("dd.draft", released.text))),
    it.draft && h("dl.args", h("div", h("dt", "The draft"), h("dd.draft", marked(it.draft, it.marks.map((one) => one.sentence))))),
    it.marks.map((one) => h("dl.args.beside",
      h("div", h("dt", "In doubt"), h("dd.draft", h("mark", one.sentence))),
      h("div", h("dt", one.source ? `The passage, in ${one.source}` : "The passage"),
        h("dd.draft", one.passage ? marked(one.passage, [one.quote]) : "No source has its wording.")))),
  ];
}

export const story = (it, whole) => [
  it.conversation.length > 0 && h("div.story", conversation(it), it.kind !== "hold" && records(it)),
  it.cut && h("p.muted", "Some of this is shortened. ", whole
    ? h("a", { href: address("runs", {}, it.run) }, "The run has all of it")
    : h("a", { href: address("approvals", {}, it.id) }, "Read more of it")),
  gallery(it.run, it.pictures, "The user's picture"),
];

export const reasons = ({ reason, evidence, owners, waits }) => facts([
  [waits ? "Why it waits" : "Why it waited", reason],
  ["Findings", evidence && scrolling("evidence", "Findings", evidence)],
  ["Owner", waits && (owners.join(" or ") || "Any approver")],
]);
