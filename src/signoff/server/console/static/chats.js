// The list of a requester's chats, under a new one.

import { get } from "./api.js";
import { button, fill, h } from "./dom.js";
import { moment } from "./turn.js";

/** It refreshes for as long as it is in the page. */
export function chats(page) {
  const { words, language } = page.me;
  const element = h("section.chats", { "aria-label": words.chat_list, hidden: true });
  let [pages, focus] = [1, -1];

  async function load() {
    const found = { chats: [], before: null };
    for (let left = pages; left > 0 && element.isConnected; left--) {
      const next = await get("chats", found.before && { before: found.before });
      found.chats.push(...next.chats);
      if (!(found.before = next.before)) break;
    }
    return found;
  }

  const row = (it) => h("li", h("a", { href: `#chat/${it.id}` },
    h("b", { dir: "auto" }, it.title || words.chat_picture),
    h("small", moment(it.at, language)),
    it.news ? h("span.pill.good", words.chat_news) : it.waiting && h("span.pill.warning", words.chat_waiting)));

  function draw(found) {
    const focused = element.querySelector("a:focus")?.getAttribute("href");
    const more = () => ((focus = found.chats.length), pages++, refresh());
    element.hidden = !found.chats.length;
    fill(element, h("h2", words.chat_list), h("ul.card.flush", found.chats.map(row)), found.before && button("quiet", words.chat_older, more));
    const links = [...element.querySelectorAll("a")];
    (links[focus] ?? links.find((link) => link.getAttribute("href") === focused))?.focus();
    focus = -1;
  }

  let refresh;
  return { element, start: () => (refresh = page.watch(load, draw)) };
}
