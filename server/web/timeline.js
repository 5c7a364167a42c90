// A bar for each minor fragment, from the first request for its rows to its last row.

import { h } from "./dom.js";
import { tint } from "./figures.js";
import { duration } from "./format.js";

/** Round times from 0 up to `end`. */
function ticks(end) {
  const power = 10 ** Math.floor(Math.log10(end / 8));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((step) => end / step <= 8);
  return Array.from({ length: Math.floor((end * 0.97) / step) + 1 }, (_, index) => index * step);
}

export function timeline({ fragments }, { totalNanos, planningNanos }) {
  const minors = fragments.flatMap((fragment) => fragment.minors).filter((minor) => minor.endNanos != null);
  const end = Math.max(totalNanos, ...minors.map((minor) => minor.endNanos));
  const share = (part, whole = end) => `${Math.min(part / whole, 1) * 100}%`;
  const lane = (label, style, start, stop, busy) => {
    const text = `${label}: ${duration(start)} to ${duration(stop)}, busy for ${duration(busy)}`;
    return h("div.lane.tinted", { style, role: "img", "aria-label": text, title: text },
      h("span.key", label),
      h("span.track", h("span.span", { style: { left: share(start), width: share(stop - start) } },
        h("span", { style: { width: share(busy, stop - start) } }))),
      h("span.length", duration(stop - start)));
  };
  const tick = (at) => h("span", { style: { left: share(at) } }, duration(at).replace(/[\d.]+/, Number));
  return h("div.card.timeline",
    h("div.axis", { "aria-hidden": "true" }, ticks(end).map(tick)),
    lane("Planning", { "--hue": 260, "--chroma": 0.1 }, 0, planningNanos, planningNanos),
    minors.map((minor) => lane(minor.label, tint(minor.major), minor.startNanos, minor.endNanos, minor.busy)),
    h("p.quiet", "The solid part of a bar is the share of its time in which the fragment was working."));
}
