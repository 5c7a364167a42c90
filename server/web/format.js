// Figures as people read them. What was not measured stays undefined.

const known = (format) => (value) => (value == null ? undefined : format(value));

const threeDigits = (value) => value.toFixed(value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2);

export const count = known((value) => Math.round(value).toLocaleString("en-US"));

const compact = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });

export const shortCount = known((value) =>
  value < 10_000 ? count(value) : value < 1e15 ? compact.format(value) : value.toExponential(1));

export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export const percent = known((share) => `${(share * 100).toFixed(share > 0 && share < 0.0995 ? 1 : 0)}%`);

export const duration = known((nanos) => {
  const seconds = Math.floor(nanos / 1e9);
  if (nanos === 0) return "0";
  if (nanos < 500) return "<1 µs";
  if (nanos < 999_500) return `${Math.round(nanos / 1e3)} µs`;
  if (nanos < 999_500_000) return `${threeDigits(nanos / 1e6)} ms`;
  if (seconds < 120) return `${threeDigits(nanos / 1e9)} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
});

export const bytes = known((size) => {
  const units = ["B", "kB", "MB", "GB", "TB"];
  const power = Math.min(Math.floor(Math.log10(Math.max(size * 1.0005, 1)) / 3), units.length - 1);
  return `${power === 0 ? Math.round(size) : threeDigits(size / 1000 ** power)} ${units[power]}`;
});

export const two = (number) => String(number).padStart(2, "0");

/** In the browser's time zone. */
export const moment = known((millis) => {
  const at = new Date(millis);
  const day = [at.getFullYear(), at.getMonth() + 1, at.getDate()].map(two).join("-");
  return `${day} ${[at.getHours(), at.getMinutes(), at.getSeconds()].map(two).join(":")}`;
});
