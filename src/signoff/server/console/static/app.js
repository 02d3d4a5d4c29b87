// The frame: sign-in, navigation and refreshing.
// A view exports `name`, `title`, `glyph`, and `open(root, page)`, which draws it and calls `page.watch(load, draw)`.

import { get, hasKey, useKey } from "./api.js";
import * as chat from "./chat.js";
import * as costs from "./costs.js";
import { button, empty, fill, h, icon, onChange } from "./dom.js";
import * as inbox from "./inbox.js";
import * as runs from "./runs.js";
import * as scorecard from "./scorecard.js";

const VIEWS = [inbox, runs, costs, scorecard, chat];
const REFRESH = 4000;
const brand = () => h("div.brand", h("img", { src: new URL("icon.svg", import.meta.url), alt: "" }), "Signoff");

let frame = null;
let refreshView = () => {};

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
  const badge = h("span.badge");
  const links = views.map((view) => h("a", { href: `#${view.name}` }, icon(view.glyph), view.title, view === inbox && badge));
  const main = h("main", { tabindex: -1 });
  const leave = button("quiet", staff ? "Sign out" : me.words.chat_sign_out, () => (useKey(""), start()));
  const who = me.keyed ? [h("div", h("b", { title: me.name }, me.name), staff && h("small", me.role)), leave] : h("small", "No keys: this machine only");
  fill(document.body,
    h("aside", brand(), h("p.team", staff && h("small", "Team"), me.team), views.length > 1 && h("nav", { "aria-label": "Views" }, links), h("div.who", who)),
    main);
  badge.textContent = me.waiting || "";
  return { me, views, links, main, badge };
}

function show() {
  if (!frame) return;
  const [name, id] = location.hash.slice(1).split("/");
  const view = frame.views.find((one) => one.name === name) ?? frame.views[0];
  frame.links.forEach((link, place) => link.setAttribute("aria-current", frame.views[place] === view && "page"));
  document.title = `${view.title} · Signoff`;
  const [trouble, root] = [h("p.notice.bad", { role: "alert" }), h(`div.view.${view.name}`, { "aria-busy": "true" })];
  fill(frame.main, trouble, root);
  frame.main.focus({ preventScroll: true });
  scrollTo(0, 0);

  function watch(load, draw) {
    const changed = onChange(draw);
    let [asked, shown] = [0, 0];
    refreshView = async () => {
      const turn = ++asked;
      try {
        const data = await load();
        if (turn < shown || !root.isConnected) return; // a slow answer must not replace a newer one
        shown = turn;
        changed(data);
        fill(trouble);
      } catch (error) {
        if (frame?.me.role === "user") fill(trouble, error.offline ? frame.me.words.chat_offline : error.message);
        else fill(trouble, error.message, ![400, 403, 404].includes(error.status) && " Trying again…");
      }
      root.removeAttribute("aria-busy");
    };
    refreshView();
    return refreshView;
  }
  view.open(root, { me: frame.me, id, watch });
}

function refresh() {
  if (!frame || document.hidden) return;
  const { badge, me } = frame;
  refreshView();
  // The view reports a server that is down, and once is enough.
  if (me.role !== "user") get("session").then((now) => (badge.textContent = now.waiting || ""), () => {});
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
addEventListener("signoff:changed", refresh);
document.addEventListener("visibilitychange", refresh);
setInterval(refresh, REFRESH);
start();
