import { call } from "./api.js";
import { empty, h, poll, problem, redraw, released, section, show, stateBadge, table } from "./dom.js";
import { count, duration, moment, percent } from "./format.js";

const PAGE_ROWS = 100;

const STARTED = { title: "Started", kind: "tight", cell: (one) => moment(one.startTime) };
const USER = { title: "User", kind: "tight", cell: (one) => one.user };
const STATE = { title: "State", cell: (one) => stateBadge(one.state) };
const TIME = { title: "Time", number: true, cell: (one) => duration(one.totalNanos) };
const ROWS = { title: "Rows", number: true, cell: (one) => count(one.rows) };
const QUERY = {
  title: "Query",
  kind: "wide",
  cell: ({ queryId, query, error }) => [
    h("a.sql", { id: `open-${queryId}`, href: `/profiles/${queryId}` }, query),
    error && h("div.why", error),
  ],
};
const PROGRESS = {
  title: "Input read",
  kind: "tight",
  cell: ({ progress }) => [h("progress", { value: progress, "aria-label": "Input read" }), " ", percent(progress)],
};

export default async function (main) {
  const [running, finished, trouble] = [h("div"), h("div"), h("div")];
  const search = h("input", { type: "search", placeholder: "Search text, user, state or id", "aria-label": "Search" });
  const fail = (error) => void show(trouble, problem(error));
  const cancel = ({ queryId }) => {
    const onclick = () => call(`/profiles/cancel/${queryId}`, { method: "POST" }).then(refresh).catch(fail);
    return h("button", { id: `cancel-${queryId}`, onclick }, "Cancel");
  };
  let [max, asked, drawn] = [PAGE_ROWS, 0, ""];

  function more() {
    max += PAGE_ROWS;
    refresh().catch(fail);
  }

  async function refresh() {
    const turn = ++asked;
    const answer = await call(`/profiles.json?${new URLSearchParams({ max, search: search.value })}`);
    await released();
    if (turn !== asked) return;
    const { runningQueries, finishedQueries } = answer;
    show(trouble);
    redraw(running, runningQueries.length === 0
      ? empty("No query is running.")
      : table([STARTED, QUERY, USER, STATE, PROGRESS, TIME, { title: "", cell: cancel }], runningQueries));
    const content = JSON.stringify([finishedQueries, search.value, max]);
    if (content === drawn) return;
    drawn = content;
    redraw(
      finished,
      finishedQueries.length === 0
        ? empty(search.value ? "No profile matches." : "No query has finished yet.")
        : table([STARTED, QUERY, USER, STATE, ROWS, TIME], finishedQueries),
      finishedQueries.length === max && h("div.row.pager", h("button", { id: "more", onclick: more }, "Show more")),
    );
  }

  search.addEventListener("input", () => refresh().catch(fail));
  show(
    main,
    h("h1", "Profiles"),
    trouble,
    section("running", "Running", running),
    h("section", { id: "finished" }, h("div.row.heading", h("h2", "Finished"), search), finished),
  );
  await poll(refresh, 1000, fail);
}
