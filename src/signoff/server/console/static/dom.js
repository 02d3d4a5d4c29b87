// Elements are made only here, and a string always becomes a text node.

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function build(element, classes, parts) {
  const attributes = parts[0]?.constructor === Object ? parts.shift() : {};
  element.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(parts));
  return element;
}

/** h("a.quiet", {href}, "text", child). The attributes are optional, and false or empty children are left out. */
export function h(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag), classes, parts);
}

export function svg(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, parts);
}

export const fill = (element, ...children) => element.replaceChildren(...present(children));

export const icon = (path) => svg("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: path }));

export const button = (kind, label, onclick) => h(`button.${kind}`, { type: "button", onclick }, label);

export const heading = (title, about, ...tools) =>
  h("header.heading", h("div", h("h1", title), about && h("p.muted", about)), h("div.row", tools));

export const empty = (title, about) => h("div.empty", h("h2", title), h("p.muted", about));

export const facts = (pairs) => h("dl.facts", pairs.map(([name, value]) => value && [h("dt", name), h("dd", value)]));

/** `columns` are [title, class], and each row is a list of cells. */
export const table = (columns, rows) =>
  h("table",
    h("thead", h("tr", columns.map(([title, kind = ""]) => h(`th.${kind}`, { scope: "col" }, title)))),
    h("tbody", rows.map((row) => h("tr", row.map((cell, place) => h(`td.${columns[place][1] ?? ""}`, cell))))));

/** Buttons of which one is pressed. */
export function choice(label, options, chosen, choose) {
  const press = (value) => buttons.forEach((one, place) => one.setAttribute("aria-pressed", options[place][0] === value));
  const buttons = options.map(([value, text]) => button("", text, () => (press(value), choose(value))));
  press(chosen);
  return Object.assign(h("div.choice", { role: "group", "aria-label": label }, buttons), { press });
}

/** Calls `draw` only with data that has changed, so that a refresh disturbs neither focus nor a selection. */
export function onChange(draw) {
  let last;
  return (data) => {
    if (last !== (last = JSON.stringify(data))) draw(data);
  };
}
