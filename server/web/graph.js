// The plan as a graph whose rows flow upwards, and the details of the operator chosen in it.

import { bar, facts, h, show, svg } from "./dom.js";
import { metric, spread, sum, tint } from "./figures.js";
import { bytes, count, duration, percent, shortCount } from "./format.js";

const [WIDTH, HEIGHT, GAP_X, GAP_Y, MARGIN] = [216, 46, 14, 24, 12];
/** The operators that stand out: at most so many, with at least this share of the time. */
const [COSTLIEST, COSTLY_SHARE] = [3, 0.1];

/** Packs subtrees as closely as their outlines allow. Nodes come parent first. */
function layOut(nodes) {
  const places = nodes.map(() => ({ x: 0, depth: 0 }));
  // For each subtree, the least and greatest x of each of its levels, counted from its top.
  const outlines = [];
  for (let at = nodes.length - 1; at >= 0; at--) {
    const { inputs } = nodes[at].node;
    const levels = [];
    for (const input of inputs) {
      const overlaps = outlines[input].slice(0, levels.length).map(([left], level) => levels[level][1] - left);
      const x = levels.length > 0 ? Math.max(...overlaps) + WIDTH + GAP_X : 0;
      outlines[input].forEach(([left, right], level) => (levels[level] = [levels[level]?.[0] ?? left + x, right + x]));
      places[input].x = x;
    }
    // Above the deeper input, so that a long chain of joins runs straight down.
    const depths = inputs.map((input) => outlines[input].length);
    const deepest = inputs.filter((_, index) => depths[index] >= Math.max(...depths) - 1).map((input) => places[input].x);
    const middle = inputs.length > 0 ? (deepest[0] + deepest.at(-1)) / 2 : 0;
    for (const input of inputs) places[input].x -= middle;
    outlines[at] = [[0, 0], ...levels.map(([left, right]) => [left - middle, right - middle])];
  }
  places[0].x = MARGIN - Math.min(...outlines[0].map(([left]) => left));
  nodes.forEach(({ node }, at) => {
    for (const input of node.inputs) places[input] = { x: places[at].x + places[input].x, depth: places[at].depth + 1 };
  });
  return places.map(({ x, depth }) => ({ x, y: MARGIN + depth * (HEIGHT + GAP_Y) }));
}

function edge(from, to, { node, major }) {
  const lean = Math.sign(from.x - to.x) * (WIDTH / 4);
  const [x1, y1, x2, y2] = [from.x + WIDTH / 2, from.y, to.x + WIDTH / 2 + lean, to.y + HEIGHT + 6];
  const width = 1 + Math.min(Math.log10((node.rows ?? 0) + 1), 9) * 0.45;
  return svg("g", { class: "tinted", style: tint(major) },
    svg("path", { class: "edge", "stroke-width": width, d: `M${x1} ${y1}C${x1} ${y2 - 2} ${x2} ${y1 + 2} ${x2} ${y2 - 1}` }),
    svg("path", { class: "arrow", d: `M${x2} ${y2 - 7}l5.5 7h-11z` }));
}

function details({ key, name, node, parts, major, busy, share }) {
  const total = (name) => sum(parts.map((part) => metric(part, name)));
  const of = (part, whole) => (part == null ? undefined : `${part} of ${whole}`);
  return [
    h("h3", h("span.id.tinted", { style: tint(major) }, key), name),
    facts("pairs", [
      ["Rows", count(node.rows)],
      ["Estimated rows", count(node.estimatedRows)],
      ["Time", busy == null ? undefined : `${duration(busy)} (${percent(share)})`],
      ["Wait", duration(sum(parts.map((part) => part.waitNanos)))],
      ["Minor fragments", count(parts.length)],
      ["Peak memory, largest", bytes(spread(parts.map((part) => part.peakLocalMemoryAllocated))[2])],
      ["Spilled", bytes(total("spilled_bytes") || undefined)],
      ["Rows read", count(total("rows_read") ?? total("rows_scanned"))],
      ["Bytes read", bytes(total("bytes_read") ?? total("bytes_scanned"))],
      ["Files skipped", node.scan && of(count(total("files_skipped")), count(node.scan.tableFiles))],
      ["Bytes skipped", node.scan && of(bytes(total("bytes_skipped")), bytes(node.scan.tableBytes))],
    ]),
    facts("attributes", node.attributes),
  ];
}

/** `view.chosen` is the key of the operator whose details are shown. */
export function graph({ nodes }, view) {
  const places = layOut(nodes);
  const ranked = nodes.filter((one) => one.share != null).sort((a, b) => b.share - a.share);
  const costliest = ranked.slice(0, COSTLIEST).filter((one) => one.share >= COSTLY_SHARE);
  const panel = h("aside.card.panel", { "aria-live": "polite" });

  function choose(chosen) {
    boxes.forEach((box, at) => box.setAttribute("aria-pressed", nodes[at] === chosen));
    show(panel, details(chosen));
  }

  const boxes = nodes.map((one, at) => {
    const { key, name, node, major, share } = one;
    const { x, y } = places[at];
    const style = { ...tint(major), left: `${x}px`, top: `${y}px`, width: `${WIDTH}px`, height: `${HEIGHT}px` };
    const isCostly = costliest.includes(one);
    const onclick = () => {
      view.chosen = key;
      choose(one);
    };
    return h("button.node.tinted", { id: `node-${key}`, class: isCostly && "costly", style, onclick },
      h("span.line", h("span.key", key), h("strong", name), h("span.subject", node.scan?.table.split("/").at(-1))),
      h("span.line.rows",
        h("span", node.rows == null ? "not run" : [h("b", shortCount(node.rows)), node.rows === 1 ? " row" : " rows"]),
        h("span", `est. ${shortCount(node.estimatedRows)}`),
        share >= 0.01 && h("span.share", percent(share))),
      share >= 0.01 && bar(share));
  });
  choose(nodes.find((one) => one.key === view.chosen) ?? ranked[0] ?? nodes[0]);

  const width = Math.max(...places.map(({ x }) => x)) + WIDTH + MARGIN;
  const height = Math.max(...places.map(({ y }) => y)) + HEIGHT + MARGIN;
  const edges = nodes.map(({ node }, at) => node.inputs.map((input) => edge(places[input], places[at], nodes[input])));
  const canvas = h("div.canvas", { style: { width: `${width}px`, height: `${height}px` } },
    svg("svg", { width, height, "aria-hidden": "true" }, edges), boxes);
  return h("div.graph", h("div.card.scroll", canvas), panel);
}
