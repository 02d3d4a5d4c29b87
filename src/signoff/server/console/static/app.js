// The frame: sign-in, navigation and refreshing.
// A view exports `name`, `title`, `glyph`, and `open(root, page)`, which draws it. `page` has:
//   me, id, query       who is signed in, and what the address `#view/ID?key=value` says now
//   link(changes)       the address with these keys changed. An empty value takes a key out
//   go(changes)         goes there, so that Back returns
//   follow(callback)    keeps the view open when only the query changes: the callback is called, and the view loads again
//   watch(load, draw, {every, always})
//                       loads now, and when the ledger has changed: at most once in `every` ms, or `always` at each
//                       poll. It returns a function that loads at once

import { address, here } from "./address.js";
import { get, hasKey, useKey } from "./api.js";
import * as chat from "./chat.js";
import * as costs from "./costs.js";
import { button, empty, fill, h, icon, onChange } from "./dom.js";
import * as handover from "./handover.js";
import * as inbox from "./inbox.js";
import * as runs from "./runs.js";
import * as scorecard from "./scorecard.js";

const VIEWS = [inbox, handover, runs, costs, scorecard, chat];
const POLL = 4000;
// PostgreSQL may commit an entry after a later one, and time alone changes a view, so the pulse is not trusted for ever.
const STALE = 120000;
const brand = () => h("div.brand", h("img", { src: new URL("icon.svg", import.meta.url), alt: "" }), "Signoff");

let frame = null;
let opened = null;
let polling = false;

async function start() {
  try {
    frame = draw(await get("session"));
    show();
  } catch (error) {
    if (error.status === 401) return;
    fill(document.body, h("main.gate", brand(), empty("The console cannot start", error.message), button("", "Try again", start)));
  }
}

function draw(me) {
  const staff = me.role !== "user";
  const views = staff ? VIEWS : [chat];
  const badges = new Map([[inbox, "waiting"], [handover, "handovers"]].map(([view, key]) => [view, h("span.badge", { "data-of": key })]));
  const links = views.map((view) => h("a", { href: `#${view.name}` }, icon(view.glyph), view.title, badges.get(view)));
  const main = h("main", { tabindex: -1 });
  const leave = button("quiet", staff ? "Sign out" : me.words.chat_sign_out, () => (useKey(""), start()));
  const who = me.keyed ? [h("div", h("b", { title: me.name }, me.name), staff && h("small", me.role)), leave] : h("small", "No keys: this machine only");
  fill(document.body,
    h("aside", brand(), h("p.team", staff && h("small", "Team"), me.team), views.length > 1 && h("nav", { "aria-label": "Views" }, links), h("div.who", who)),
    main);
  mark(badges, me);
  return { me, views, links, main, badges };
}

const mark = (badges, session) => badges.forEach((badge) => (badge.textContent = session[badge.dataset.of] || ""));

function show() {
  if (!frame) return;
  const { name, id, query } = here();
  const view = frame.views.find((one) => one.name === name) ?? frame.views[0];
  if (opened?.root.isConnected && opened.view === view && opened.page.id === id && opened.followers.length) return turn(query);
  frame.links.forEach((link, place) => link.setAttribute("aria-current", frame.views[place] === view && "page"));
  document.title = `${view.title} · Signoff`;
  const [trouble, root] = [h("p.notice.bad", { role: "alert" }), h(`div.view.${view.name}`, { "aria-busy": "true" })];
  fill(frame.main, trouble, root);
  toTop();
  const link = (changes) => address(view.name, { ...page.query, ...changes }, id);
  const page = { me: frame.me, id, query, link, go: (changes) => (location.hash = link(changes)), follow: (callback) => it.followers.push(callback), watch };
  const it = (opened = { view, root, trouble, page, followers: [], refresh: async () => fill(trouble) });

  function watch(load, draw, pace = {}) {
    const changed = onChange(([, data]) => draw(data));
    let [asked, shown] = [0, 0];
    async function refresh() {
      const [mine, query] = [++asked, page.query];
      Object.assign(it, { at: Date.now(), stamp: frame?.stamp });
      try {
        const data = await load();
        if (mine < shown || query !== page.query || !root.isConnected) return; // a slow answer must not replace a newer one
        shown = mine;
        root.classList.remove("missing");
        changed([query, data]);
        fill(trouble);
      } catch (error) {
        if (mine < shown || query !== page.query) return;
        // What was erased goes out of sight. It is only hidden, since a proxy may answer 404 for a moment.
        if (error.status === 404 && page.id) root.classList.add("missing");
        complain(it, error);
      }
      root.removeAttribute("aria-busy");
    }
    Object.assign(it, { refresh, pace });
    refresh().then(toPlace);
    return refresh;
  }
  view.open(root, page);
}

/** The same view, with another filter or page. */
function turn(query) {
  if (query.page !== opened.page.query.page && !document.activeElement.closest("form")) toTop();
  opened.page.query = query;
  opened.followers.forEach((callback) => callback());
  opened.refresh().then(toPlace);
}

const toTop = () => (frame.main.focus({ preventScroll: true }), scrollTo(0, 0));
const toPlace = () => history.state?.y && scrollTo(0, history.state.y);

function complain({ trouble }, error) {
  if (frame?.me.role === "user") fill(trouble, error.offline ? frame.me.words.chat_offline : frame.me.words.went_wrong);
  else fill(trouble, error.message, ![400, 403, 404].includes(error.status) && " Trying again…");
}

/** Loads what may have changed. Staff ask for the pulse first, which costs the server next to nothing. */
async function poll(forced) {
  if (!frame || document.hidden || (polling && !forced)) return;
  const [now, it] = [frame, opened];
  polling = true;
  try {
    if (now.me.role === "user") return await it.refresh();
    const before = now.stamp;
    now.stamp = (await get("pulse")).stamp;
    const [age, troubled] = [Date.now() - it.at, it.trouble.hasChildNodes()];
    const due = forced || troubled || it.pace?.always || age >= STALE || (it.stamp !== now.stamp && age >= (it.pace?.every ?? 0));
    await Promise.all([due && it.refresh(), (forced || before !== now.stamp) && count(now)]);
  } catch (error) {
    now.stamp = null;
    complain(it, error);
  } finally {
    polling = false;
  }
}

async function count({ badges }) {
  mark(badges, await get("session"));
}

function askForKey() {
  const refused = hasKey();
  if (!refused && document.querySelector("form.signin")) return;
  frame = null;
  useKey("");
  const key = h("input", { type: "password", required: true, autocomplete: "off", pattern: "\\s*[!-~]+\\s*" });
  const onsubmit = (event) => (event.preventDefault(), useKey(key.value.trim()), start());
  fill(document.body, h("main.gate", brand(),
    h("form.card.signin", { onsubmit },
      h("h1", "Sign in"),
      h("p.muted", "Whoever runs this server can give you a key. It is kept until you close this tab."),
      h("label", "Access key", key),
      refused && h("p.notice.bad", { role: "alert" }, "That key was not accepted."),
      h("button.primary", "Sign in"))));
  key.focus();
}

addEventListener("hashchange", show);
addEventListener("signoff:locked", askForKey);
addEventListener("signoff:changed", () => poll(true));
document.addEventListener("visibilitychange", () => poll());
addEventListener("online", () => poll());
// Back returns to the row that was opened.
addEventListener("click", ({ target }) => target.closest("a[href^='#']") && history.replaceState({ y: scrollY }, ""));
setInterval(poll, POLL);
start();
