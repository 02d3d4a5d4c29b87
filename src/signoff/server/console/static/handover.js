// The conversations that wait for staff, and one of them whole: take it, reply, return it.

import { address } from "./address.js";
import { get, post } from "./api.js";
import { button, empty, facts, fill, h, heading, onChange } from "./dom.js";
import { pager } from "./filters.js";
import { gallery } from "./pictures.js";
import { pill, when } from "./words.js";

export const name = "handover";
export const title = "Handover";
export const glyph = "M12 12a4 4 0 1 0 0-8 4 4 0 0 0 0 8zM4 21a8 7 0 0 1 16 0";

export const open = (root, page) => (page.id ? conversation : queue)(root, page);

function state(it, me) {
  if (it.status === "with_workers") return pill("With the workers");
  if (it.status === "waiting") return pill("Waits for staff", "warning");
  return it.by === me.name ? pill("You hold it", "good") : pill(`${it.by} holds it`, "info");
}

function queue(root, page) {
  const list = h("div.stack");
  fill(root, heading(title, "Your conversations, then those that wait for staff, oldest first."), list);
  page.watch(() => get("handover", page.query), ({ handovers, more }) => {
    const focused = document.activeElement.closest(".handover a")?.hash;
    fill(list,
      handovers.map((it) => h("a.card.queued", { href: address(name, {}, it.id) },
        h("header", h("h2", it.requester), h("div.row", it.unanswered > 0 && pill(`${it.unanswered} unanswered`), state(it, page.me))),
        h("p.last", it.last),
        h("small", it.reason && `${it.reason} · `, when(it.since)))),
      !handovers.length && empty("No conversation is with staff", "A worker or a rule can ask for a person. To step in unasked, open a run and then its conversation."),
      pager(page, more, ["Previous", "Next"]));
    [...list.querySelectorAll("a")].find((link) => link.hash === focused)?.focus({ preventScroll: true });
  });
}

function message(said) {
  const who = { user: said.by, staff: `${said.by}, staff`, assistant: said.by ? `Worker ${said.by}` : "Signoff", record: "From the ledger" };
  return h(`li.by-${said.role}`,
    h("small", who[said.role], " · ", when(said.at)),
    gallery(said.run, said.pictures, "Picture"),
    h("p.text", said.text));
}

function conversation(root, page) {
  const path = `handover/${encodeURIComponent(page.id)}`;
  const [head, about, earlier, later] = [h("header.heading"), h("div.stack"), h("div.row"), h("div.row")];
  const talk = h("ol.spoken", { role: "log", "aria-label": "Conversation" });
  const [trouble, steps] = [h("p.notice.bad", { role: "alert" }), h("div.row")];
  const text = h("textarea", { rows: 2, maxlength: 10000, required: true, "aria-label": "Reply", placeholder: "Reply to the customer",
    onkeydown(event) {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      form.requestSubmit();
    } });
  const form = h("form", { hidden: true, onsubmit: (event) => (event.preventDefault(), act("reply")) }, text, h("button.primary", "Send"));
  const desk = h("section.card.desk", { hidden: true, tabindex: -1, "aria-label": "What you can do" }, trouble, form, steps);
  fill(root, h("a.back", { href: `#${name}` }, `← ${title}`), head, about, earlier, talk, later, desk);

  let busy = false;
  async function act(step) {
    if (busy) return;
    const sent = text.value;
    busy = true;
    fill(trouble);
    try {
      await post(path, step === "reply" ? { do: step, text: sent } : { do: step });
      // What was typed meanwhile stays, and so does a reply that was not taken.
      if (step === "reply" && text.value.startsWith(sent)) text.value = text.value.slice(sent.length);
    } catch (error) {
      fill(trouble, error.message);
    }
    await refresh();
    busy = false;
    (form.hidden ? desk : text).focus();
    if (step === "reply") toEnd();
  }

  const toEnd = () => scrollTo(0, document.body.scrollHeight);
  const drawSteps = onChange(({ status, by }) => {
    const mine = by === page.me.name;
    [desk.hidden, form.hidden] = [false, !mine && !text.value];
    const back = status !== "with_workers" && (mine || !by) && button("", "Return to the workers", () => act("return"));
    if (mine) return fill(steps, back, h("small", "Nobody reviews what you send."));
    fill(steps, by ? button("", `Take over from ${by}`, () => act("take_over")) : button("primary", "Take", () => act("take")), back,
      !by && h("small", "While you hold it, no worker answers."));
  });

  let drawn = [];
  const refresh = page.watch(() => get(path, page.query), (it) => {
    const following = innerHeight + scrollY >= document.body.scrollHeight - 80;
    fill(head, h("div", h("h1", it.requester), h("p.muted", state(it, page.me), it.expires && [" Goes back to the workers ", when(it.expires)])),
      h("a", { href: address("runs", { thread: it.id }) }, "Its runs"));
    const known = Object.entries(it.context).filter(([key, value]) => key !== "user" || value !== it.requester);
    const told = [["Why", it.reason], ...known.map(([key, value]) => [key, typeof value === "string" ? value : JSON.stringify(value)])];
    fill(about, told.some(([, value]) => value) && h("section.card", facts(told)));
    fill(earlier, it.earlier && h("a", { href: page.link({ before: it.earlier }) }, "Earlier messages"));
    fill(later, page.query.before && h("a", { href: page.link({ before: "" }) }, "Latest messages"));
    // Only what is new is added, so that a screen reader says only that, and a selection stays.
    const now = it.messages.map((said) => JSON.stringify(said));
    if (drawn.some((was, place) => was !== now[place])) fill(talk);
    talk.append(...it.messages.slice(talk.children.length).map(message));
    drawn = now;
    drawSteps({ status: it.status, by: it.by });
    if (following) toEnd();
  });
}
