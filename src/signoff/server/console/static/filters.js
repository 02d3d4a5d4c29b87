// The filter bar and the pager of a list. Both keep their state in the address.

import { button, choice, h } from "./dom.js";

/**
 * A search for `q`, and `fields`: {name, label}, with `options` ([value, text]) for a choice, or `type: "date"`.
 * `unset` is the text of a choice that is not made.
 * `bar.offer(name, options)` replaces the options of a choice, for those that the server knows.
 */
export function filterBar(page, label, fields) {
  const search = h("input", { type: "search", name: "q", "aria-label": label, placeholder: label, maxlength: 200 });
  const controls = fields.map(({ name, options, type = "text" }) => (options ? h("select", { name }) : h("input", { name, type, maxlength: 200 })));
  const offered = Object.fromEntries(fields.map(({ name, options }) => [name, options]));
  const more = h("div.more", fields.map((field, place) => h("label", field.label, controls[place])));
  const toggle = button("toggle", "Filters", () => toggle.setAttribute("aria-expanded", toggle.ariaExpanded !== "true"));
  const clear = button("quiet", "Clear", () => (page.go(Object.fromEntries(Object.keys(page.query).map((name) => [name, ""]))), search.focus()));
  // Only a choice applies at once: a date changes at every digit that is typed.
  const onchange = ({ target }) => target.matches("select, [type=date]") && !/^0/.test(target.type === "date" ? target.value : "") && apply();
  const bar = h("form.filters", { role: "search", onchange, onsubmit: (event) => (event.preventDefault(), apply()) },
    h("div.search", search, h("button", "Search"), toggle, clear), more);

  function apply() {
    page.go({ ...Object.fromEntries([search, ...controls].map((one) => [one.name, one.value.trim()])), page: "" });
  }

  function set(control) {
    const [value, options] = [page.query[control.name] ?? "", offered[control.name]];
    // A link may name a choice that is not on offer, and the bar must still say what is filtered.
    const all = options && [["", fields[controls.indexOf(control)].unset ?? "Any"], ...options, ...(value && !options.some(([one]) => one === value) ? [[value, value]] : [])];
    if (all) control.replaceChildren(...all.map(([one, text]) => h("option", { value: one }, text)));
    control.value = value;
  }

  function show() {
    [search, ...controls].forEach(set);
    const used = controls.filter((one) => one.value).length;
    toggle.textContent = used ? `Filters (${used})` : "Filters";
    clear.hidden = !filtered(page);
  }

  function offer(name, options) {
    if (JSON.stringify(options) === JSON.stringify(offered[name])) return;
    offered[name] = options;
    set(controls.find((one) => one.name === name));
  }

  toggle.setAttribute("aria-expanded", false);
  page.follow(show);
  show();
  return Object.assign(bar, { offer });
}

export const DATES = [{ name: "from", label: "From", type: "date" }, { name: "to", label: "To", type: "date" }];

export const filtered = (page) => Object.keys(page.query).some((name) => name !== "page");

/** The address's filter as the server takes it: the days of DATES become `since` and `until`, in the reader's time zone. */
export function asked({ query: { from, to, ...query } }) {
  for (const [name, day, later, tighter] of [["since", from, 0, Math.max], ["until", to, 1, Math.min]]) {
    const date = new Date(`${day}T00:00`);
    const at = date.setDate(date.getDate() + later) / 1000;
    if (day && Number.isNaN(at)) throw Object.assign(new Error(`"${day}" is not a date. Choose one, or clear the filter.`), { status: 400 });
    if (day) query[name] = tighter(at, query[name] ?? at);
  }
  return query;
}

/** Links to the pages beside this one. `page` in the address counts from 0. */
export function pager(page, more, [before, after] = ["Newer", "Older"]) {
  const at = Number(page.query.page ?? 0);
  const link = (to, text, rel) => h("a", { href: page.link({ page: to }), rel }, text);
  return (at > 0 || more) && h("div.pager", { role: "navigation", "aria-label": "Pages" },
    at > 0 && link(at - 1, before, "prev"), h("span.muted", `Page ${at + 1}`), more && link(at + 1, after, "next"));
}

/** So many times 24 hours up to now, as in `--since 7d`. */
export const PERIODS = [["1", "24 hours"], ["7", "7 days"], ["30", "30 days"]];

/** Buttons for one key of the address. `value()` is the one that is pressed. */
export function choiceIn(page, key, label, options, usual) {
  const value = () => (options.some(([one]) => one === page.query[key]) ? page.query[key] : usual);
  const buttons = choice(label, options, value(), (chosen) => page.go({ [key]: chosen === usual ? "" : chosen }));
  page.follow(() => buttons.press(value()));
  return Object.assign(buttons, { value });
}
