// `#chat` is a new chat, with the list of the earlier ones. `#chat/ID` is one chat.

import { get, post, stream } from "./api.js";
import { chats } from "./chats.js";
import { button, fill, h, icon, onChange } from "./dom.js";
import { markdown } from "./markdown.js";
import { tray } from "./pictures.js";
import { PERSON, turn } from "./turn.js";

export const name = "chat";
export const title = "Chat";
export const glyph = "M4 5h16v11H10l-5 4v-4H4z";
const [BREATH, RETRY] = [250, 2000];
/** After so long a silence, a turn shows its time. */
const PAUSE_SECONDS = 900;
const REFUSALS = { 409: "chat_too_late", 413: "long_message", 429: "busy", 503: "unavailable" };

const newId = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
const atEnd = () => innerHeight + scrollY > document.body.scrollHeight - 120;
const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));

export function open(root, page) {
  // What a requester reads comes from the server, in their language. Only what is for the staff is written here.
  const { words, examples } = page.me;
  const [staff, path] = [page.me.role !== "user", `chat/${page.id || newId()}`];
  const touch = matchMedia("(pointer: coarse)").matches;
  root.lang = page.me.language;
  document.title = `${words.chat_title} · Signoff`;

  const [log, pending] = [h("div.turns", { role: "log", "aria-label": words.chat_title }), h("div.turns")];
  const [trouble, outage] = [h("p.notice.bad", { role: "alert" }), h("p.notice.warning", { role: "status" })];
  const holder = h("p.notice.info.holder", { role: "status" });
  const sayWho = onChange((staff) => fill(holder, staff && [icon(PERSON), words[`chat_${staff}`]]));
  const input = h("textarea", { rows: 1, dir: "auto", enterkeyhint: "send", "aria-label": words.chat_message, placeholder: words.chat_message, onkeydown, onpaste });
  const pictures = tray(words, (why) => fill(trouble, why));
  const submit = h("button.primary", words.chat_send);
  const form = h("form.composer", { onsubmit: (event) => (event.preventDefault(), compose()) }, pictures.element, pictures.controls, input, submit);
  const earlier = Object.assign(button("quiet.earlier", words.chat_earlier, showEarlier), { hidden: true });
  const jump = Object.assign(button("primary.jump", [icon("M12 19V5M6 11l6-6 6 6"), words.chat_news], () => reveal(news)), { hidden: true });
  const back = h("a.to-chats", { href: "#chat" }, icon("M15 5l-7 7 7 7"), h("span", words.chat_list));
  const list = chats(page);
  const welcome = h("div.welcome", h("h1", words.chat_new), h("p.muted", words.chat_begin),
    examples.length > 0 && [h("p.muted", words.offer), h("div.row.examples", examples.map((text) => button("", text, () => ((input.value = text), input.focus()))))],
    list.element);
  const toEnd = () => root.isConnected && scrollTo(0, document.body.scrollHeight);
  const shown = new Map();
  let [begun, sending, version, news, unsent, loading] = [false, false, "", null, null, Promise.resolve()];

  fill(root, staff && h("p.muted.real", "What you ask here is real: tools run, and actions wait for approval."),
    h("div.talk", !page.id && welcome, earlier, log, pending), h("div.dock", jump, holder, outage, trouble, form));
  if (page.id) begin();
  else list.start();
  // On a phone, the keyboard would cover what the requester came to read.
  if (!touch) input.focus({ preventScroll: true });

  function begin() {
    if (begun) return;
    begun = true;
    welcome.remove();
    root.prepend(h("header.bar", back, h("h1", words.chat_title), h("a.to-chats", { href: "#chat" }, icon("M12 5v14M5 12h14"), h("span", words.chat_new))));
    if (!page.id) history.pushState(null, "", `#${path}`);
    listen();
  }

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

  /** An outage is said until the server answers again, and anything else until the next message. */
  function complain(error, where = trouble) {
    if (error.offline || error instanceof TypeError) fill(outage, words.chat_offline);
    else fill(where, staff || error.worded ? error.message : words[REFUSALS[error.status] ?? "went_wrong"]);
  }

  async function compose() {
    if (submit.disabled) return;
    submit.disabled = true;
    const [sent, text] = [await pictures.take(), input.value];
    submit.disabled = false;
    if (!text.trim() && !sent.urls.length) return;
    input.value = "";
    // The connection may have been lost after the server took it. With the same key, it is not taken again.
    const what = JSON.stringify([text, sent.urls]);
    unsent = { what, text, key: unsent?.what === what ? unsent.key : newId() };
    if (await say({ text, pictures: sent.urls, key: unsent.key }, text, sent.shown)) unsent = null;
    if (!unsent) return;
    input.value ||= text;
    sent.back();
  }

  /** The message got through after all, so it is not left there to be sent again. */
  function arrived(it) {
    if (it.request !== unsent?.text.trim()) return;
    if (input.value === unsent.text) input.value = "";
    unsent = null;
  }

  /** Whether the server saw it through. */
  async function say(body, label, pictured) {
    if (sending) return false;
    const [progress, draft] = [h("p.working", { role: "status" }, words.working), h("div.answer", { hidden: true })];
    let ended = false;
    submit.disabled = sending = true;
    begin();
    fill(trouble);
    fill(pending, pictured, label.trim() && h("p.asked", { dir: "auto" }, label), draft, progress);
    toEnd();
    try {
      for await (const event of stream(path, body)) {
        if (event.type === "error") throw Object.assign(new Error(event.message), { worded: true });
        ended = event.type === "end";
        if (event.type !== "draft") continue;
        const follow = atEnd();
        fill(draft, markdown(event.blocks), h("p.row", h("small", words.chat_unchecked)));
        draft.hidden = false;
        if (follow) toEnd();
      }
      if (!ended) fill(outage, words.chat_offline);
    } catch (error) {
      complain(error);
    }
    sending = false;
    await refresh().then(() => fill(outage), () => fill(pending));
    submit.disabled = false;
    return ended;
  }

  // The button that was pressed is about to go, and the focus must not go with it.
  const leave = () => (touch ? root.closest("main") : input).focus({ preventScroll: true });
  const controls = {
    me: page.me,
    confirm: (text, label) => (leave(), say({ text }, label)),
    again: (it) => (leave(), say({ again: it.run, key: `again-${it.run}` }, it.request)),
    async withdraw(it) {
      leave();
      await post(`${path}/${it.run}/withdraw`, {}).then(() => fill(trouble), complain);
      await refresh().catch(() => {});
    },
  };

  /** Loads every page that is shown, and `extra` more. One at a time, so a slow answer replaces no newer one. */
  function refresh(extra = 0) {
    return (loading = loading.catch(() => {}).then(async () => {
      const [oldest] = shown.keys();
      const found = await get(path);
      while (found.more && ((oldest && !found.turns.some((it) => it.run === oldest)) || extra-- > 0)) {
        const older = await get(path, { before: found.turns[0].run });
        Object.assign(found, { more: older.more, turns: [...older.turns, ...found.turns] });
      }
      version = found.version;
      // While a message is under way it is drawn as pending, and the ledger's copy would show it twice.
      if (root.isConnected) draw(found, sending ? found.turns.filter((it) => shown.has(it.run)) : found.turns);
    }));
  }

  /** Only what has changed is replaced, so a screen reader does not read the whole chat again. */
  function draw(found, turns) {
    const [first, follow, before, who] = [!shown.size, atEnd(), new Map(shown), holder.textContent];
    const changed = [];
    shown.clear();
    turns.forEach((it, place) => {
      const now = { ...it, dated: !place || it.at - turns[place - 1].at > PAUSE_SECONDS };
      const [was, json] = [before.get(it.run), JSON.stringify(now)];
      const element = was?.json === json ? was.element : turn(now, controls);
      if (was && was.element !== element) was.element.replaceWith(element);
      if (!was) place ? shown.get(turns[place - 1].run).element.after(element) : log.prepend(element);
      if (!was && place === turns.length - 1 && !(first && page.id)) arrived(it);
      if (found.news.includes(it.run) || (!first && was?.json !== json && place === turns.length - 1)) changed.push(element);
      shown.set(it.run, { json, element });
    });
    before.forEach((was, run) => shown.has(run) || was.element.remove());
    earlier.hidden = !found.more;
    sayWho(found.staff);
    if (!sending) fill(pending);
    if (first || (follow && (changed.length || who !== holder.textContent))) toEnd();
    announce(changed.find((element) => !visible(element)));
  }

  function visible(element) {
    const { bottom } = element.getBoundingClientRect();
    return bottom > 100 && bottom < innerHeight;
  }

  function announce(element) {
    news = element ?? news;
    jump.hidden = !news?.isConnected || visible(news);
    if (jump.hidden) news = null;
    else jump.classList.toggle("below", news.getBoundingClientRect().bottom > innerHeight);
  }

  function reveal(element) {
    element.focus({ preventScroll: true });
    element.scrollIntoView({ block: "end" });
    announce();
  }

  async function showEarlier() {
    const [oldest] = shown.keys();
    await refresh(1).catch(complain);
    const added = shown.get(oldest)?.element.previousSibling;
    added?.focus({ preventScroll: true });
    added?.scrollIntoView({ block: "center" });
  }

  /** Waits at the server for a change, for as long as the chat is open and can be seen. */
  async function listen() {
    const gone = new AbortController();
    let asking = new AbortController();
    document.addEventListener("visibilitychange", () => asking.abort(), { signal: gone.signal });
    addEventListener("hashchange", () => asking.abort(), { signal: gone.signal });
    addEventListener("scroll", () => announce(), { signal: gone.signal, passive: true });
    while (root.isConnected) {
      asking = new AbortController();
      try {
        if (document.hidden) await new Promise((wake) => asking.signal.addEventListener("abort", wake));
        else if (!version || (await get(`${path}/changes`, { version }, asking.signal)).version !== version) await refresh();
        fill(outage);
      } catch (error) {
        if (asking.signal.aborted) continue;
        complain(error, outage);
        version = "";
      }
      root.removeAttribute("aria-busy");
      // A run at work changes all the time, and a server that is stopping answers at once.
      await sleep(version ? BREATH : RETRY);
    }
    gone.abort();
  }
}
