import { get } from "./api.js";
import { bars } from "./chart.js";
import { choice, empty, fill, h, heading, table } from "./dom.js";
import { choiceIn, PERIODS } from "./filters.js";
import { count, dollars, pill, plural, spent as amount, sum, when } from "./words.js";

export const name = "costs";
export const title = "Costs";
export const glyph = "M5 20v-8M12 20V4M19 20V9";
const COLOURS = 8;
const COLUMNS = [["Agent"], ["Calls", "number.extra"], ["Tokens", "number"], ["Cost", "number"]];
const compact = new Intl.NumberFormat("en-US", { notation: "compact" }).format;

/** The bars are the reader's hours or days, so the first and the last are parts of one. */
function span(days) {
  const [[step, whole], now] = [days === "1" ? [3600, 24] : [86400, Number(days)], new Date()];
  const last = step === 3600 ? now.setMinutes(0, 0, 0) : now.setHours(0, 0, 0, 0);
  return { days, since: last / 1000 - step * whole, step, periods: whole + 1 };
}

const cost = (rows) => amount({ usd: sum(rows, "usd"), unpriced: sum(rows, "unpriced"), estimated: rows.some((row) => row.estimated) });

const figure = (label, value, about) => h("div.card.figure", h("span.muted", label), h("b", value), h("small", about));

function figures(spent) {
  const unpriced = sum(spent, "unpriced");
  const share = (key) => `${Math.round((100 * sum(spent.filter((row) => row.supervises), key)) / (sum(spent, key) || 1))}%`;
  const byCost = !unpriced && sum(spent, "usd") > 0;
  return h("div.figures",
    figure("Spent", cost(spent), unpriced ? `${plural(unpriced, "call")} with no known price` : plural(sum(spent, "calls"), "model call")),
    figure("Supervision's share", share(byCost ? "usd" : "tokens"), byCost ? `of the cost, and ${share("tokens")} of the tokens` : "of the tokens"),
    figure("Tokens", compact(sum(spent, "tokens")), "in and out"));
}

export function open(root, page) {
  const body = h("div.stack");
  let unit = null;
  const spans = choiceIn(page, "days", "Period", PERIODS, "7");
  fill(root, heading(title, "What each agent has spent, from the ledger.", spans), body);

  function draw({ spent, alerts, since, step, periods }) {
    const agents = [...new Set(spent.map((row) => row.agent))].sort()
      .map((agent, place) => ({ name: agent, colour: `c${place % COLOURS}`, rows: spent.filter((row) => row.agent === agent) }))
      .sort((a, b) => sum(b.rows, "usd") - sum(a.rows, "usd"));
    const format = step === 3600 ? { hour: "numeric" } : { month: "short", day: "numeric" };
    // The middle of a period has the right date even across a change of the clocks.
    const labels = Array.from({ length: periods }, (_, place) => new Date((since + (place + 0.5) * step) * 1000).toLocaleString([], format));
    const plot = h("div");
    function chart(key) {
      const series = agents.map((one) => ({ ...one, values: labels.map((_, place) => sum(one.rows.filter((row) => row.period === place), key)) }));
      fill(plot,
        sum(spent, key) > 0 ? bars("Use by agent over time. The table has the totals.", labels, series, key === "usd" ? dollars : compact) : empty("Nothing to draw", "No call has a known amount above zero."),
        key === "usd" && sum(spent, "unpriced") > 0 && h("p.notice.warning", "Calls with no known price are not in these bars. Tokens shows them all."));
    }
    const key = unit ?? (sum(spent, "usd") > 0 ? "usd" : "tokens");
    chart(key);
    const rows = agents.map((one) => [[h(`i.swatch.${one.colour}`), one.name, " ", one.rows[0].supervises && pill("supervision")],
      count(sum(one.rows, "calls")), count(sum(one.rows, "tokens")), cost(one.rows)]);
    const raised = h("section.card", h("h2", "Alerts"), alerts.length
      ? h("ul.alerts", alerts.map((alert) => h("li", h("a", { href: `#runs/${alert.run}` }, alert.text), h("small", when(alert.at)))))
      : h("p.muted", "None in this period."));
    if (!spent.length) return fill(body, empty("No model calls in this period", "Costs appear as soon as the team works."), alerts.length > 0 && raised);
    fill(body, figures(spent),
      h("section.card", h("header", h("h2", "By agent"), choice("Unit", [["usd", "Dollars"], ["tokens", "Tokens"]], key, (one) => chart((unit = one)))), plot),
      h("div.split", h("section.card.flush", table(COLUMNS, rows)), raised),
      spent.some((row) => row.estimated) && h("p.muted", "~ is an estimate: a call that has reported no usage is counted at its worst case."));
  }

  page.watch(async (asked = span(spans.value())) => ({ ...asked, ...(await get("costs", asked)) }), draw, { every: 30000 });
}
