// Numbers and times as text.

export const count = (number) => number.toLocaleString("en-US");
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

const magnitude = (value) => Math.floor(Math.log10(Math.abs(value)));

/** With enough digits to show a difference of `resolution`. */
export function number(value, resolution = Math.abs(value) / 100) {
  if (!value) return "0";
  const place = magnitude(resolution || value / 100);
  const isExtreme = Math.abs(value) >= 1e12 || (place < -6 && Math.abs(value) < 1e-3);
  const digits = isExtreme
    ? { notation: "scientific", maximumSignificantDigits: Math.min(Math.max(magnitude(value) - place + 1, 1), 17) }
    : { maximumFractionDigits: Math.min(Math.max(-place, 0), 20) };
  return value.toLocaleString("en-US", { ...digits, signDisplay: "negative" }).replace("E", "e").replace(/^-/, "−");
}

/** Two numbers, with two digits of their difference. */
export const pair = (first, second) => [first, second].map((value) => number(value, Math.abs(second - first) / 10));

export const percent = (share) => `${number(100 * share, share < 0.1 ? 0.1 : 1)}%`;

// Strings are quoted, as "1" and 1 are different symbols.
export const symbol = (value) =>
  Array.isArray(value) ? `(${value.join(", ")})` : typeof value === "string" ? `"${value}"` : String(value);

// Steps' times are shown as their sender's clock had them, so each is handled as if that were UTC.

export const onClock = (iso) => Date.parse(`${iso.replace(/(Z|[+-]\d\d:\d\d(:[\d.]+)?)$/, "")}Z`);

export function zoneOf(iso) {
  const offset = iso.match(/[+-]\d\d:\d\d$/)?.[0];
  return offset ? `UTC${offset.replace("+00:00", "")}` : "";
}

const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");
const month = (time) => MONTHS[new Date(time).getUTCMonth()];
export const dayOf = (time) => `${new Date(time).getUTCDate()} ${month(time)}`;
export const monthOf = (time) => `${month(time)} ${new Date(time).getUTCFullYear()}`;
export const hourOf = (time) => new Date(time).toISOString().slice(11, 23).replace(/(:00)?\.000$/, "");
export const moment = (time) => `${dayOf(time)} ${new Date(time).getUTCFullYear()}, ${hourOf(time)}`;
export const period = (from, to) => `${moment(from)} to ${moment(to).replace(`${moment(from).split(",")[0]}, `, "")}`;

const UNITS = { d: 86_400, h: 3_600, min: 60, s: 1 };

export function duration(milliseconds) {
  const seconds = milliseconds / 1000;
  const unit = Object.keys(UNITS).find((name) => seconds >= 2 * UNITS[name]) ?? "s";
  return `${number(seconds / UNITS[unit], seconds < 1 ? 0.001 : 1)}\u00a0${unit}`;
}

/** A time of the server's own, on the browser's clock. */
export function localMoment(time) {
  const date = new Date(time);
  const shifted = 1000 * Math.floor(date / 1000) - 60_000 * date.getTimezoneOffset();
  return date.toDateString() === new Date().toDateString() ? hourOf(shifted) : moment(shifted);
}
