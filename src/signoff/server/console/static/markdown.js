// Builds elements from the list that markdown.py makes. It trusts that list with no tag or address of its own.

import { h } from "./dom.js";

const TAGS = new Set("p br hr em strong s code pre blockquote ul ol li table thead tbody tr th td".split(" "));
const DEEPEST = 40;

function element({ tag, href, start, align }) {
  if (tag === "a" && /^(https?:\/\/|mailto:)/i.test(href)) return h("a", { href, title: href, target: "_blank", rel: "noopener noreferrer nofollow" });
  if (/^h[1-6]$/.test(tag)) return h("h3");
  // What scrolls sideways has to be within the keyboard's reach.
  return h(`${TAGS.has(tag) ? tag : "span"}.${["center", "right"].includes(align) ? align : ""}`, { start, tabindex: ["pre", "table"].includes(tag) && 0 });
}

export function markdown(pieces, selector = "div") {
  const open = [h(`${selector}.prose`)];
  for (const piece of pieces) {
    if (piece === null) open.pop();
    else if (typeof piece === "string") open.at(-1).append(piece);
    else open.push(open.length > DEEPEST ? open.at(-1) : open.at(-1).appendChild(element(piece)));
  }
  return open[0];
}
