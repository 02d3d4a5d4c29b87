import { get, stream } from "./api.js";
import { button, empty, fill, h, heading } from "./dom.js";
import { gallery, tray } from "./pictures.js";
import { dollars, status } from "./words.js";

export const name = "chat";
export const title = "Chat";
export const glyph = "M4 5h16v11H10l-5 4v-4H4z";
const CHAT = "signoff.chat";
const MARKS = { done: ["✓", "good"], waiting: ["…", "warning"], unknown: ["?", "warning"], refused: ["✕", "bad"], failed: ["✕", "bad"], undone: ["↶", "info"] };

const receipt = (it) => h(`li.${MARKS[it.status][1]}`, h("b", { "aria-hidden": "true" }, MARKS[it.status][0]), h("span", it.text));

const cited = (it) => h("details", h("summary", h("small", it.sources)),
  h("ul.cited", it.claims.map((claim) => h("li", claim.text, " ", h("span.muted", claim.sources.join(", "))))));

function chatId() {
  if (!sessionStorage.getItem(CHAT)) sessionStorage.setItem(CHAT, crypto.getRandomValues(new BigUint64Array(1))[0].toString(36));
  return sessionStorage.getItem(CHAT);
}

export function open(root, page) {
  // What a requester reads comes from the server, in their language. Only what is for the staff is written here.
  const [words, staff] = [page.me.words, page.me.role !== "user"];
  root.lang = page.me.language;
  const [log, pending, trouble] = [h("div.turns", { role: "log", "aria-label": title }), h("div.turns"), h("p.notice.bad", { role: "alert" })];
  const input = h("textarea", { rows: 1, "aria-label": words.chat_message, placeholder: words.chat_message, onkeydown, onpaste });
  const pictures = tray(words, (why) => (fill(trouble, why), toEnd()));
  const submit = h("button.primary", words.chat_send);
  const anew = button("", words.chat_new, () => (sessionStorage.removeItem(CHAT), fill(trouble), refresh(), input.focus()));
  const form = h("form.composer", { onsubmit: (event) => (event.preventDefault(), say(input.value)) }, pictures.element, pictures.controls, input, submit);
  const toEnd = () => root.isConnected && scrollTo(0, document.body.scrollHeight);
  let [turns, sending] = [[], false];
  fill(root, heading(title, staff && "What you ask here is real: tools run, and actions wait for approval.", anew), h("div.talk", log, pending, trouble), form);

  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  }

  function onpaste(event) {
    // A copy from a document brings a picture of the text along with the text.
    if (!event.clipboardData.files.length || event.clipboardData.types.includes("text/rtf")) return;
    event.preventDefault();
    pictures.add([...event.clipboardData.files]);
  }

  /** `label` is that of a button, whose yes or no goes without the pictures. */
  async function say(text, label) {
    if (submit.disabled) return;
    submit.disabled = true;
    const sent = label ? { urls: [] } : await pictures.take();
    if (!text.trim() && !sent.urls.length) return void (submit.disabled = false);
    label ??= text;
    const progress = h("p.working", { role: "status" }, words.working);
    const draft = h("p.text");
    submit.disabled = anew.disabled = sending = true;
    if (text === input.value) input.value = "";
    if (!turns.length) fill(log);
    fill(trouble);
    fill(pending, sent.shown, label.trim() && h("p.asked", label), progress);
    toEnd();
    try {
      for await (const event of stream(`chat/${chatId()}`, { text, pictures: sent.urls })) {
        if (event.type === "text") {
          if (!draft.isConnected) progress.before(h("div.answer", draft, h("p.row", h("small", words.chat_unchecked))));
          if (event.first) fill(draft);
          draft.append(event.text);
          toEnd();
        }
        if (event.type === "error") throw new Error(event.message);
      }
    } catch (error) {
      fill(trouble, error.offline || error instanceof TypeError ? words.chat_offline : error.message);
      input.value ||= label;
      sent.back?.();
    }
    sending = false;
    await refresh();
    fill(pending);
    submit.disabled = anew.disabled = false;
    toEnd();
  }

  // An English yes or no is taken in every language, however the team has worded the buttons.
  const confirmation = (actions) => h("div.confirmation",
    h("p", words.confirm),
    h("ul", actions.map((text) => h("li", text))),
    h("div.row", button("primary", words.yes, () => say("yes", words.yes)), button("", words.no, () => say("no", words.no))));

  const turn = (it) => h("div.turn",
    gallery(it.run, it.pictures, words.chat_picture),
    it.request && h("p.asked", it.request),
    it.status === "running" ? h("p.working", words.working) : h("div.answer",
      it.answer && h("p.text", it.answer),
      it.receipts.length > 0 && h("ul.receipts", it.receipts.map(receipt)),
      it.confirm.length > 0 && confirmation(it.confirm),
      it.reason && h("p.text.muted", it.reason),
      it.claims.length > 0 ? cited(it) : it.sources && h("p", h("small", it.sources)),
      h("p.row", staff && !["done", "asked"].includes(it.status) && status(it.status),
        (staff || it.usd !== null) && h("small", dollars(it.usd, it.estimated)),
        staff && h("small", h("a", { href: `#runs/${it.run}` }, "See the run")))));

  // While a message is under way it is drawn as pending, and the ledger's copy would show it twice.
  const load = async () => {
    const found = sending ? null : await get(`chat/${chatId()}`);
    return sending || !found ? null : found.turns;
  };
  const refresh = page.watch(load, (now) => {
    if (!now) return;
    const kept = [...log.querySelectorAll(".turn")];
    // Only what has changed is replaced, so a screen reader does not read the whole chat again.
    if (!now.length || now[0].run !== turns[0]?.run) fill(log, now.map(turn));
    else now.forEach((it, place) => {
      if (!kept[place]) log.append(turn(it));
      else if (JSON.stringify(it) !== JSON.stringify(turns[place])) kept[place].replaceWith(turn(it));
    });
    if (now.length > turns.length) toEnd();
    turns = now;
    if (!now.length) fill(log, page.me.examples.length > 0 && empty(words.offer, ""),
      h("div.row.examples", page.me.examples.map((text) => button("", text, () => ((input.value = text), input.focus())))));
  });
  input.focus();
}
