/** Values as text. Numbers always have a decimal point, as the API and the forms take them. */

export const NONE = "–";
const MOST_DIGITS = 10; // Beyond these, an exact fit shows its rounding errors.
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0, useGrouping: "min2" });
const fourDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 4, useGrouping: false });
const fourPlaces = new Intl.NumberFormat("en", { minimumFractionDigits: 4, signDisplay: "negative" });
const relative = new Intl.RelativeTimeFormat("en", { style: "short" });

export function number(value) {
  if (value == null) return NONE;
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-4 || size >= 1e12)) return Number(value.toPrecision(3)).toExponential();
  return (size >= 1000 ? whole : fourDigits).format(value);
}

/** With enough digits to tell it from a value that lies `spread` away, and no fewer than `number` gives. */
export function measured(value, spread) {
  const power = (size) => Math.floor(Math.log10(Math.abs(size)));
  const digits = Math.min(power(value) - power(spread) + 2, MOST_DIGITS);
  if (!(digits > 4) || Math.abs(value) < 1e-4) return number(value);
  const rounding = { maximumSignificantDigits: digits, maximumFractionDigits: 0, roundingPriority: "morePrecision" };
  return value.toLocaleString("en", { ...rounding, useGrouping: "min2" });
}

export const fraction = (value) => (value == null || value < -10 ? number(value) : fourPlaces.format(value));
export const percent = (share) => (share == null ? NONE : `${(100 * share).toFixed(1)}%`);
export const counted = (count, noun, plural = `${noun}s`) => `${number(count)} ${count === 1 ? noun : plural}`;
export const words = (name) => name.replaceAll("_", " ");
export const shortId = (id) => id.slice(0, id.indexOf("_") + 7);
export const datasetText = ({ id, name, version }) => (name ? name + (version > 1 ? `@${version}` : "") : shortId(id));

/** Any JSON value, unrounded. */
export function text(value) {
  if (value == null) return NONE;
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}

export function duration(seconds) {
  if (seconds == null) return NONE;
  if (seconds < 0.9995) return `${Math.round(seconds * 1000) || "<1"} ms`;
  if (seconds < 10) return `${seconds.toFixed(1)} s`;
  const total = Math.round(seconds);
  const minutes = Math.floor(total / 60);
  if (minutes === 0) return `${total} s`;
  return minutes < 60 ? `${minutes} min ${total % 60} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

export function ago(time) {
  const minutes = Math.floor((Date.now() - new Date(time)) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return relative.format(-minutes, "minute");
  if (minutes < 24 * 60) return relative.format(-Math.floor(minutes / 60), "hour");
  return new Date(time).toLocaleDateString("en", { dateStyle: "medium" });
}

/** A plain decimal becomes a number. Other text stays as typed, for fitd to read or to refuse with its reason. */
export function numberOrText(typed) {
  const plain = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(typed.trim());
  return plain && Number.isFinite(Number(typed)) ? Number(typed) : typed;
}
