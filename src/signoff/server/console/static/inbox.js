// The approvals: a list that can be searched, or at `#approvals/ID` one card.

import { get } from "./api.js";
import { cardList } from "./card.js";
import { empty, fill, h, heading } from "./dom.js";
import { asked, DATES, filterBar, filtered, pager } from "./filters.js";

export const name = "approvals";
export const title = "Approvals";
export const glyph = "M3 13h5l1.5 3h5l1.5-3h5M3 13l3-8h12l3 8v6H3z";
const STATUSES = [["approved", "Approved"], ["denied", "Denied"], ["lapsed", "Expired or overtaken"], ["all", "All"]];
const FIELDS = [
  { name: "status", label: "Status", unset: "Waiting", options: STATUSES },
  { name: "customer", label: "Customer" },
  { name: "worker", label: "Worker", options: [] },
  { name: "finding", label: "Finding", options: [] },
  ...DATES,
];

export const open = (root, page) => (page.id ? one : list)(root, page);

function one(root, page) {
  const cards = cardList({ whole: true });
  fill(root, h("a.back", { href: "#approvals" }, "← Approvals"), heading("Approval"), cards.element);
  page.watch(() => get(`approvals/${encodeURIComponent(page.id)}`), (it) => cards.update([it]));
}

function list(root, page) {
  const [head, bar, body, foot] = [h("div"), filterBar(page, "Search approvals", FIELDS), h("div"), h("div")];
  const waits = () => ["", "waiting"].includes(page.query.status ?? "");
  let cards;
  function begin() {
    cards = cardList({ ordered: !waits() });
    fill(head, heading(title, waits() ? "What waits for a person, oldest first." : "What people were asked, newest first."));
    fill(body, cards.element);
    fill(foot);
  }
  fill(root, head, bar, body, foot);
  page.follow(begin);
  begin();
  page.watch(() => get("approvals", asked(page)), ({ approvals, more, workers, findings }) => {
    bar.offer("worker", workers.map((worker) => [worker, worker]));
    bar.offer("finding", findings.map((finding) => [finding, finding]));
    cards.update(approvals);
    const none = filtered(page) || page.query.page
      ? empty("No approval matches", "Change the filter, or choose the status All to find decided ones too.")
      : empty("Nothing waits for you", "Actions and answers that need a person appear here as they come.");
    fill(foot, !cards.element.hasChildNodes() && none, pager(page, more, waits() ? ["Older", "Newer"] : undefined));
  });
}
