import { call } from "./api.js";
import { badge, empty, h, problem, redraw, show, table } from "./dom.js";

export default async function (main, { mayChange }) {
  const [list, status] = [h("div.options"), h("span.quiet", { role: "status" })];
  const search = h("input", { type: "search", placeholder: "Search options", "aria-label": "Search", oninput: draw });
  let options = await call("/options.json");

  function editor({ name, text, choices, accessibleScopes, optionScope }) {
    if (!mayChange || accessibleScopes !== "ALL") return h("code", text);
    const trouble = h("div");
    const attributes = { id: `value-${name}`, name: "value", "aria-label": name, oninput: () => (save.disabled = false) };
    const input = choices
      ? h("select", attributes, choices.map((choice) => h("option", { selected: choice === text }, choice)))
      : h("input", { ...attributes, value: text });
    const save = h("button", { disabled: true }, "Save");
    async function change(request, done) {
      try {
        await call(`/option/${encodeURIComponent(name)}`, request);
        options = await call("/options.json");
        input.focus();
        draw();
        show(status, `${name} ${done}.`);
      } catch (error) {
        show(trouble, problem(error));
      }
    }
    const onsubmit = (event) => {
      event.preventDefault();
      change({ method: "POST", body: new URLSearchParams({ value: input.value }) }, "saved");
    };
    const onclick = () => change({ method: "DELETE" }, "reset");
    const reset = h("button", { type: "button", disabled: optionScope !== "SYSTEM", onclick }, "Reset");
    return [h("form.row", { onsubmit }, input, save, reset), trouble];
  }

  const about = ({ name, optionScope, description }) =>
    [h("code", name), " ", optionScope === "SYSTEM" && badge("Changed", "busy"), h("div.quiet", description)];

  function draw() {
    const wanted = search.value.trim().toLowerCase();
    const found = options.filter(({ name, description }) => `${name} ${description}`.toLowerCase().includes(wanted));
    redraw(list, found.length === 0 ? empty("No option matches.") : table([
      { title: "Option", cell: about },
      { title: "Default", kind: "tight", cell: ({ defaultValue }) => h("code", defaultValue) },
      { title: "Value", cell: editor },
    ], found));
  }

  show(
    main,
    h("div.row.heading", h("h1", "Options"), status, search),
    h("p.lead", "The system's values, as ALTER SYSTEM sets them. A session can override each with SET."),
    list,
  );
  draw();
}
