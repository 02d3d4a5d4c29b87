// One turn of a chat. What a requester reads comes from the server, in their language.

import { button, h, icon } from "./dom.js";
import { markdown } from "./markdown.js";
import { gallery } from "./pictures.js";
import { dollars, status } from "./words.js";

export const PERSON = "M12 12a4 4 0 1 0 0-8 4 4 0 0 0 0 8zM4 21c0-4 3.5-6 8-6s8 2 8 6";
const MARKS = { done: ["✓", "good"], waiting: ["…", "warning"], unknown: ["?", "warning"], refused: ["✕", "bad"], failed: ["✕", "bad"], undone: ["↶", "info"] };

export function moment(seconds, language) {
  const at = new Date(seconds * 1000);
  const year = at.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  const locale = navigator.languages.find((tag) => tag.split("-")[0] === language) ?? (/^[a-z]{2,3}$/.test(language) ? language : undefined);
  return h("time", { datetime: at.toISOString() }, at.toLocaleString(locale, { year, month: "short", day: "numeric", hour: "numeric", minute: "2-digit" }));
}

const receipt = (it) => h(`li.${MARKS[it.status][1]}`, h("b", { "aria-hidden": "true" }, MARKS[it.status][0]), markdown(it.line, "span"));

const cited = (it) => h("details", h("summary", h("small", it.sources)),
  h("ul.cited", it.claims.map((claim) => h("li", markdown(claim.line, "span"), " ", h("span.muted", claim.sources.join(", "))))));

/** `chat` has `me`, and what the buttons do: `confirm(text, label)`, `again(turn)` and `withdraw(turn)`. */
export function turn(it, chat) {
  const { words, language, role } = chat.me;
  const running = it.status === "running";

  // An English yes or no is taken in every language, however the team has worded the buttons.
  const confirmation = () => h("div.confirmation",
    h("p", words.confirm),
    h("ul", it.confirm.map((line) => h("li", markdown(line, "span")))),
    h("div.row", button("primary", words.yes, () => chat.confirm("yes", words.yes)), button("", words.no, () => chat.confirm("no", words.no))));

  function withdrawing() {
    const keep = button("", words.chat_keep, () => (question.replaceWith(offer), offer.focus()));
    const question = h("div.confirmation", { role: "group", "aria-label": words.chat_withdraw_sure }, h("p", words.chat_withdraw_sure),
      h("div.row", button("danger", words.chat_withdraw, () => chat.withdraw(it)), keep));
    const offer = button("step", words.chat_withdraw, () => (offer.replaceWith(question), keep.focus(), question.scrollIntoView({ block: "nearest" })));
    return offer;
  }

  const parts = [
    it.staff && h("p.author", icon(PERSON), words.chat_staff),
    it.answer && markdown(it.blocks),
    it.receipts.length > 0 && h("ul.receipts", it.receipts.map(receipt)),
    it.confirm.length > 0 && confirmation(),
    it.reason && h("p.text.muted", it.reason),
    it.claims.length > 0 ? cited(it) : it.sources && h("p", h("small", it.sources)),
    it.withdraw && withdrawing(),
    it.again && button("step.again", words.chat_again, () => chat.again(it)),
    role !== "user" && !running && h("p.row", !["done", "asked"].includes(it.status) && status(it.status),
      h("small", dollars(it.usd, it.estimated)), h("small", h("a", { href: `#runs/${it.run}` }, "See the run"))),
  ];
  return h("div.turn", { tabindex: -1 },
    it.dated && moment(it.at, language),
    gallery(it.run, it.pictures, words.chat_picture),
    it.request && h("p.asked", { dir: "auto" }, it.request),
    parts.some(Boolean) && h(`div.answer.${it.staff ? "person" : it.status === "failed" ? "failed" : ""}`, parts),
    running && h("p.working", words.working));
}
