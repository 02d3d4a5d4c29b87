import { get } from "./api.js";
import { empty, fill, h, heading, table } from "./dom.js";
import { asked, DATES, filterBar, filtered, pager } from "./filters.js";
import * as timeline from "./timeline.js";
import { dollars, moment, requestOf, status, STATUSES, when } from "./words.js";

export const name = "runs";
export const title = "Runs";
export const glyph = "M3 12h4l3-7 4 14 3-7h4";
const LIST = "signoff.runs";
const COLUMNS = [["Request", "wide"], ["Status"], ["Customer", "extra"], ["Started", "extra"], ["Cost", "number.extra"]];
const FIELDS = [
  { name: "customer", label: "Customer" },
  { name: "worker", label: "Worker", options: [] },
  { name: "finding", label: "Finding", options: [] },
  { name: "status", label: "Status", options: Object.entries(STATUSES).map(([value, [text]]) => [value, text]) },
  ...DATES,
];
const FIGURES = {
  tasks: "A task ended",
  completed: "A task was completed",
  tried: "A task was tried",
  passed: "Passed on the first try",
  missed: "Did not pass on the first try",
  declined: "The worker declined",
  asked: "The worker asked back",
  decided: "A person decided",
  overruled: "Review was overruled",
  shadowed: "Shadow review would have blocked",
};
/** The filters that only a link sets. */
const LINKED = {
  thread: () => "One thread",
  figure: (value) => FIGURES[value] ?? value,
  model: (value) => `Model ${value}`,
  prompt: (value) => `Prompt ${value}`,
  said: () => "One message of the finding",
  since: (at) => `Since ${moment(at)}`,
  until: (at) => `Before ${moment(at)}`,
};

const cells = (run) => [
  [run.status === "history" ? h("span.clip", run.request) : h("a.clip", { href: `#runs/${run.run}` }, requestOf(run.request, run.status)),
    run.answer && h("small.clip.muted", run.answer),
    h("small.narrow", run.customer, " · ", when(run.started), " · ", dollars(run.usd))],
  run.status === "history" ? h("span.pill", "Brought in") : status(run.status),
  h("span.name", { title: run.customer }, run.customer), when(run.started), dollars(run.usd),
];

export function open(root, page) {
  if (page.id) return timeline.open(root, page, sessionStorage.getItem(LIST) ?? "#runs");
  const [bar, chips, list] = [filterBar(page, "Search requests and replies", FIELDS), h("div.row.chips"), h("div.stack")];
  fill(root, heading(title, "Every request that the team has taken, newest first."), bar, chips, list);
  const showChips = () => fill(chips, Object.entries(LINKED).map(([key, text]) => page.query[key] &&
    h("a.pill.info", { href: page.link({ [key]: "", page: "" }), title: "Remove this filter" }, text(page.query[key]), " ✕")));
  page.follow(showChips);
  showChips();

  page.watch(() => get("runs", asked(page)), ({ runs, more, workers, findings }) => {
    sessionStorage.setItem(LIST, page.link({}));
    bar.offer("worker", workers.map((one) => [one, one]));
    bar.offer("finding", findings.map((one) => [one, one]));
    const none = filtered(page) || page.query.page ? empty("No run matches", "Change the search or clear the filters.") : empty("No runs yet", "Ask the team something in the chat.");
    const focused = list.contains(document.activeElement) && document.activeElement.getAttribute("href");
    fill(list, runs.length ? h("div.card.flush", table(COLUMNS, runs.map(cells))) : none, pager(page, more));
    // A new run must not take the keyboard's place in the list.
    if (focused) list.querySelector(`a[href="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
  }, { get every() { return filtered(page) && !page.query.thread ? 15000 : 0; } });
}
