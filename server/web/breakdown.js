// The tables of fragments and of operators, whose rows open to those of the minor fragments.

import { bar, cells, frame, h, headings, table } from "./dom.js";
import { metric, spread, sum, tint } from "./figures.js";
import { bytes, count, duration, percent, two } from "./format.js";

const STATES = { 2: "Running", 3: "Finished", 4: "Canceled", 5: "Failed" };
/** EXPLAIN ANALYZE's measures, which are left out where a scan has exact ones. */
const SUPERSEDED = ["bytes_scanned", "morsels_skipped"];

const number = (title, cell) => ({ title, cell, number: true });
const shareColumn = number("Share of time", ({ share }) => share == null ? undefined : [percent(share), bar(share)]);
const labelColumn = (title) => ({ title, kind: "key", cell: (one) => one.label });
const HOST = { title: "Host", cell: (one) => one.host };

/** `groups` are columns of the least, mean and greatest. `opened` keeps the labels of open rows. */
function expandable({ title, columns, groups, rows, labelOf, inner, opened }) {
  const spreads = groups.flatMap(({ values, format }) =>
    ["Min", "Mean", "Max"].map((title, index) => number(title, (row) => format(spread(values(row))[index]))));
  const all = [...columns, ...spreads];
  const body = (row) => {
    const label = labelOf(row);
    const more = h("tr.inner", { hidden: true });
    const open = (isOpen) => {
      if (isOpen && !more.firstChild) more.append(h("td", { colspan: all.length + 1 }, inner(row)));
      more.hidden = !isOpen;
      toggle.setAttribute("aria-expanded", isOpen);
      opened[isOpen ? "add" : "delete"](label);
    };
    const toggle = h("button.toggle", { id: `row-${label}`, onclick: () => open(more.hidden) }, h("span.id", label));
    open(opened.has(label));
    const own = cells(all, row);
    groups.forEach((_, index) => own[columns.length + index * 3].classList.add("first"));
    return h("tbody.tinted", { style: tint(row.major) }, h("tr", h("th", { scope: "row" }, toggle), own), more);
  };
  const above = h("tr.groups", h("td", { colspan: columns.length + 1 }), groups.map(({ title }) => h("th", { colspan: 3 }, title)));
  return h("div.dense", frame(h("thead", above, headings([{ title }, ...all])), rows.map(body)));
}

export function fragmentTable({ fragments }, opened) {
  const span = (minor) => (minor.endNanos == null ? undefined : minor.endNanos - minor.startNanos);
  const each = (value) => ({ minors }) => minors.map(value);
  return expandable({
    title: "Major fragment",
    rows: fragments,
    opened,
    labelOf: ({ major }) => `${two(major)}-xx-xx`,
    columns: [
      number("Minors done", ({ minors }) => `${minors.filter((minor) => minor.state === 3).length} / ${minors.length}`),
      number("Rows out", ({ minors }) => count(sum(minors.map((minor) => minor.output.records)))),
      shareColumn,
      number("First start", ({ minors }) => duration(spread(minors.map((minor) => minor.startNanos))[0])),
      number("Last end", ({ minors }) => duration(spread(minors.map((minor) => minor.endNanos))[2])),
    ],
    groups: [
      { title: "Run time", values: each(span), format: duration },
      { title: "Peak memory", values: each((minor) => minor.maxMemoryUsed), format: bytes },
    ],
    inner: ({ minors }) => table([
      labelColumn("Minor fragment"),
      HOST,
      { title: "State", cell: (minor) => STATES[minor.state] },
      number("Start", (minor) => duration(minor.startNanos)),
      number("End", (minor) => duration(minor.endNanos)),
      number("Run time", (minor) => duration(span(minor))),
      number("Working", (minor) => duration(minor.busy)),
      number("Waiting", (minor) => duration(minor.wait)),
      number("Most rows", (minor) => count(minor.mostRows)),
      number("Rows out", (minor) => count(minor.output.records)),
      number("Peak memory", (minor) => bytes(minor.maxMemoryUsed)),
    ], minors),
  });
}

function partsTable({ parts }) {
  const names = new Set(parts.flatMap((part) => part.metric.map(({ name }) => name)));
  const metrics = [...names].filter((name) => !(names.has("bytes_read") && SUPERSEDED.includes(name))).map((name) => {
    const format = name.includes("bytes") ? bytes : count;
    return number(name[0].toUpperCase() + name.slice(1).replaceAll("_", " "), (part) => format(metric(part, name)));
  });
  return table([
    labelColumn("Operator"),
    HOST,
    number("Rows", (part) => count(part.outputProfile.records)),
    number("Batches", (part) => count(part.outputProfile.batches)),
    number("Setup", (part) => duration(part.setupNanos)),
    number("Process", (part) => duration(part.processNanos)),
    number("Wait", (part) => duration(part.waitNanos)),
    number("Peak memory", (part) => bytes(part.peakLocalMemoryAllocated)),
    ...metrics,
  ], parts);
}

export function operatorTable({ operators }, opened) {
  const group = (title, field, format) => ({ title, format, values: ({ parts }) => parts.map((part) => part[field]) });
  return expandable({
    title: "Operator",
    rows: operators.filter(({ parts }) => parts.length > 0),
    opened,
    labelOf: ({ major, id }) => `${two(major)}-xx-${two(id)}`,
    columns: [
      { title: "Type", cell: ({ name }) => name },
      number("Rows", ({ node, parts }) => count(node?.rows ?? sum(parts.map((part) => part.outputProfile.records)))),
      shareColumn,
    ],
    groups: [
      group("Setup", "setupNanos", duration),
      group("Process", "processNanos", duration),
      group("Wait", "waitNanos", duration),
      group("Peak memory", "peakLocalMemoryAllocated", bytes),
    ],
    inner: partsTable,
  });
}
