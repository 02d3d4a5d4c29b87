// How money, times and statuses read.

import { h } from "./dom.js";

export function dollars(usd, estimated = false) {
  if (usd === null) return "price unknown";
  const digits = usd >= 1 ? { minimumFractionDigits: 2, maximumFractionDigits: 2 } : { maximumSignificantDigits: 3 };
  // Two sums of the same calls differ in their last bits, which must not decide how a tie is rounded.
  const text = Number(usd.toFixed(9)).toLocaleString("en-US", digits).replace(/\.\d$/, "$&0");
  return `${estimated ? "~" : ""}$${text}`;
}

/** A price that is unknown never counts as nothing. */
export function spent({ usd, unpriced, estimated }) {
  if (!unpriced) return dollars(usd, estimated);
  return usd ? `at least ${dollars(usd, estimated)}` : dollars(null);
}

export const count = (number) => number.toLocaleString("en-US");
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const sum = (rows, key) => rows.reduce((total, row) => total + row[key], 0);

const relative = new Intl.RelativeTimeFormat("en");

function distance(at) {
  const seconds = at - Date.now() / 1000;
  const unit = [["day", 86400], ["hour", 3600], ["minute", 60]].find(([, size]) => Math.abs(seconds) >= size);
  if (!unit) return "in under a minute";
  return relative.format(Math.round(seconds / unit[1]), unit[0]);
}

/** With the day, and with the year unless it is this one. */
export function moment(at, more = {}) {
  const date = new Date(at * 1000);
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  return date.toLocaleString([], { year, month: "short", day: "numeric", hour: "numeric", minute: "2-digit", ...more });
}

/** A time to come is also told by how far off it is. */
const reading = (at) => (at > Date.now() / 1000 + 5 ? `${distance(at)} (${moment(at)})` : moment(at));

export const when = (at) => h("time", { datetime: new Date(at * 1000).toISOString(), "data-at": at }, reading(at));

setInterval(() => {
  for (const time of document.querySelectorAll("time[data-at]")) time.textContent = reading(time.dataset.at);
}, 20000);

export const STATUSES = {
  running: ["Running", "info"],
  waiting: ["Waiting", "warning"],
  paused: ["Paused", "info"],
  asked: ["Asked back", "info"],
  done: ["Done", "good"],
  refused: ["Refused", "bad"],
  stopped: ["Stopped", "bad"],
  failed: ["Failed", "bad"],
  undoing: ["Rolling back", "warning"],
  rolled_back: ["Rolled back", "warning"],
  not_undone: ["Not all undone", "bad"],
  undo_failed: ["Undo failed", "bad"],
  for_staff: ["Left to staff", "info"],
  by_staff: ["By staff", "info"],
  erased: ["Erased", ""],
};

export const pill = (text, tone = "") => h(`span.pill.${tone}`, text);
export const status = (name) => pill(...STATUSES[name]);
const UNASKED = { erased: "(Content erased)", by_staff: "(A reply by staff)" };
export const requestOf = (text, label) => (text.trim() ? text : UNASKED[label] ?? "(No text)");
