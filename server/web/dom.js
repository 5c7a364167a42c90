// Builds elements. Strings only ever become text nodes, so no value can turn into markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value == null) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") for (const pair of Object.entries(value)) element.style.setProperty(...pair);
    else element.setAttribute(name, value === true ? "" : value);
  }
  return show(element, children);
}

/** Replaces what is in `element`. Lists are flattened, and `false` and nulls left out. */
export function show(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child !== false && child != null));
  return element;
}

/** `h("td.number", { title }, child, ...)`. The attributes are optional. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  fill(element, attributes, rest).classList.add(...classes);
  return element;
}

export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

let press;
addEventListener("pointerdown", () => {
  press = new Promise((resolve) => {
    for (const end of ["pointerup", "pointercancel", "contextmenu"]) addEventListener(end, () => setTimeout(resolve), { once: true });
  });
});

/** A button that is replaced between press and release is not clicked, so redrawing waits for this. */
export const released = () => press;

/** Like `show`, for content that is drawn again while somebody may be using it. */
export function redraw(element, ...children) {
  const focused = element.contains(document.activeElement) && document.activeElement.id;
  show(element, children);
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

/** A column is `{ title, cell(row), number }`. */
export function table(columns, rows) {
  return frame(h("thead", headings(columns)), h("tbody", rows.map((row) => h("tr", cells(columns, row)))));
}

export const frame = (...parts) => h("div.frame", h("table", parts));

export const headings = (columns) =>
  h("tr", columns.map(({ title, number }) => h("th", { scope: "col", class: number && "number" }, title)));

export const cells = (columns, row) =>
  columns.map(({ cell, number, kind }) => h("td", { class: number ? "number" : kind }, cell(row) ?? absent()));

export const absent = () => h("span.absent", { title: "Not measured" }, "–");

export const section = (id, title, ...content) => h("section", { id }, h("h2", title), content);

export const empty = (...text) => h("p.empty", text);

export const badge = (text, kind) => h("span.badge", { class: kind }, text);

const STATES = { COMPLETED: "good", FAILED: "bad", RUNNING: "busy", PLANNING: "busy" };

export const stateBadge = (state) => badge(state[0] + state.slice(1).toLowerCase().replace("_", " "), STATES[state]);

/** A bar that is `share` full, from 0 to 1. */
export const bar = (share) =>
  h("span.bar", { "aria-hidden": "true" }, h("span", { style: { width: `${Math.min(share, 1) * 100}%` } }));

/** `[name, value]` pairs, less those without a value. */
export const facts = (kind, pairs) =>
  h("dl", { class: kind }, pairs.map(([name, value]) => value != null && h("div", h("dt", name), h("dd", value))));

/** An error as the server words it. */
export function problem({ errorMessage, message, sqlState, errorDetail, errorHint }, ...more) {
  return h(
    "div.problem",
    { role: "alert" },
    h("strong", errorMessage ?? message),
    sqlState && h("span.code", sqlState),
    more,
    errorDetail && h("p", errorDetail),
    errorHint && h("p", "Hint: ", errorHint),
  );
}

/** Calls `refresh` now, and again after each pause for as long as it does not answer `false`. */
export async function poll(refresh, pause, onError) {
  const again = () => setTimeout(async () => {
    const more = document.hidden || (await refresh().catch(onError));
    if (more !== false) again();
  }, pause);
  if ((await refresh()) !== false) again();
}
