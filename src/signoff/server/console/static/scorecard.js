import { address } from "./address.js";
import { get } from "./api.js";
import { empty, fill, h, heading, table } from "./dom.js";
import { choiceIn, PERIODS } from "./filters.js";
import { count, dollars, plural, spent } from "./words.js";

export const name = "scorecard";
export const title = "Scorecard";
export const glyph = "M4 7l2 2 3-4M4 17l2 2 3-4M13 7h7M13 17h7";
const ROWS = [["prompt", "Prompt version"], ["worker", "Worker"], ["model", "Model"]];
const KEYS = { prompt: ["worker", "model", "prompt"], worker: ["worker"], model: ["model"] };
const COLUMNS = [["Who"], ["First try", "number"], ["Cost each", "number"], ["Overruled", "number"], ["Declined", "number"], ["Findings"]];

const percent = (share) => (share.rate === null ? "–" : `${Math.round(100 * share.rate)}%`);
const cost = (row) => (row.completed ? dollars(row.usd_per_completed, row.estimated) : "–");

/** Makes links to the runs that a figure counts, in one period and for one row. A figure of nothing has no link. */
const linker = ({ since, until }, who = {}) => (filter, number, text, kind = "") =>
  number > 0 ? h(`a.${kind}`, { href: address("runs", { ...who, since, until, ...filter }) }, text) : text;

function figures({ total, before }) {
  const figure = (label, read) => h("div.card.figure", h("span.muted", label), h("b", read(total, linker(total))),
    h("small", before.tasks ? [read(before, linker(before)), " in the period before"] : "no tasks in the period before"));
  return h("div.figures",
    figure("Passed on the first try", (row, link) => link({ figure: "passed" }, row.first_try.count, percent(row.first_try))),
    figure("Cost per completed task", (row, link) => link({ figure: "tasks" }, row.completed, cost(row))),
    figure("Review overruled", (row, link) => link({ figure: "overruled" }, row.overruled.count, percent(row.overruled))),
    figure("Spent", (row, link) => link({}, row.spent.calls, spent(row.spent))));
}

function cells(row, link) {
  const share = (one, figure, of) => [link({ figure }, one.count, percent(one)),
    one.of > 0 && h("small", link({ figure }, one.count, count(one.count)), " of ", link({ figure: of }, one.of, count(one.of)))];
  const missed = row.first_try.of - row.first_try.count;
  return [
    [h("b", link({ figure: "tasks" }, row.tasks, row.worker || row.model || "No model")), row.worker && h("small", [row.model, row.prompt].filter(Boolean).join(" · "))],
    [share(row.first_try, "passed", "tried"), missed > 0 && h("small", link({ figure: "missed" }, missed, `${count(missed)} missed`))],
    [link({ figure: "tasks" }, row.completed, cost(row)), h("small", link({ figure: "completed" }, row.completed, `${count(row.completed)} completed`))],
    share(row.overruled, "overruled", "decided"),
    [link({ figure: "declined" }, row.declined.count, percent(row.declined)), h("small", link({ figure: "asked" }, row.asked.count, `${percent(row.asked)} asked back`))],
    h("div.row", Object.entries(row.findings).map(([finding, tasks]) => link({ figure: "tasks", finding }, tasks, `${finding} ${count(tasks)}`, "pill")),
      row.would_have_blocked > 0 && link({ figure: "shadowed" }, 1, `would have blocked ${count(row.would_have_blocked)}`, "pill.info")),
  ].map((cell, place) => [place > 0 && h("small.narrow", COLUMNS[place][0]), cell]);
}

const groups = (label, about, found, period, figure) => found.length > 0 && h("section.card", h("h2", label), h("p.muted", about),
  found.map((group) => {
    const link = linker(period, { worker: group.worker, finding: group.rule, figure });
    return h("div",
      h("div.row", h("b", group.worker), h("span.pill.warning", group.rule), link({}, group.tasks, plural(group.tasks, "task")), h("a", { href: `#runs/${group.run}` }, "Latest run")),
      group.messages.map((said) => h("p.muted", link({ said: said.gist }, said.tasks, `${count(said.tasks)} ×`), ` ${said.message}`)),
      h("p", "To repair: ", group.repair.split("`").map((part, place) => (place % 2 ? h("code", part) : part))));
  }));

export function open(root, page) {
  const [body, rows, period] = [h("div.stack"), choiceIn(page, "by", "Rows", ROWS, "prompt"), choiceIn(page, "days", "Period", PERIODS, "7")];
  fill(root, heading(title, "How each worker has done in review, and what to repair. A figure opens its runs. An answer that passed can still be wrong.", rows, period), body);
  let last;

  function draw(card) {
    // The period moves on at each load. While the figures are the same, so are their runs.
    if (last === (last = JSON.stringify([page.query, card], (key, value) => (key === "since" || key === "until" ? 0 : value)))) return;
    if (!card.rows.length) return fill(body, empty("No finished tasks in this period", "Scores appear as soon as the team works."));
    const whose = (row) => Object.fromEntries(KEYS[rows.value()].map((key) => [key, row[key] || "-"]));
    fill(body,
      card.flags.map(({ worker, prompt, since, failed, of }) => h("p.notice.bad", `${worker} keeps failing: `,
        linker(card.total)({ worker, prompt: prompt || "-", since, figure: "missed" }, failed, `${failed} of its last ${of} tasks`), " did not pass on the first try.")),
      figures(card),
      h("section.card.flush.scores", table(COLUMNS, card.rows.map((row) => cells(row, linker(card.total, whose(row)))))),
      groups("Recurring findings", "Each came up in three runs or more.", card.recurring, card.total, "tasks"),
      groups("Would have blocked", "Shadow review let these through, and suggests these corrections.", card.would_have_blocked, card.total, "shadowed"),
      card.total.estimated && h("p.muted", "~ is an estimate: a call that has reported no usage is counted at its worst case."));
  }

  page.watch(() => get("scorecard", { days: period.value(), by: rows.value() }), draw, { every: 60000 });
}
