// Where an axis has its labels.

import { count, dayOf, hourOf, monthOf, number } from "../format.js";

const [SECOND, MINUTE, HOUR, DAY, MONTH] = [1, 60, 3600, 86_400, 30 * 86_400].map((seconds) => 1000 * seconds);
const INTERVALS = [
  [1, [1, 2, 5, 10, 20, 50, 100, 200, 500]],
  [SECOND, [1, 2, 5, 10, 15, 30]],
  [MINUTE, [1, 2, 5, 10, 15, 30]],
  [HOUR, [1, 2, 3, 6, 12]],
  [DAY, [1, 2, 7, 14]],
  [MONTH, [1, 2, 3, 6, 12, 24, 60, 120, 600]],
].flatMap(([unit, multiples]) => multiples.map((multiple) => unit * multiple));

function roundNumbers(low, high, leastGap) {
  const gap = [1, 2, 5, 10].map((digit) => digit * 10 ** Math.floor(Math.log10(leastGap))).find((size) => size >= leastGap);
  const first = Math.ceil(low / gap);
  return { gap, values: Array.from({ length: Math.floor(high / gap) - first + 1 }, (_, index) => (first + index) * gap) };
}

export function valueTicks(low, high) {
  const { gap, values } = [3, 4.5].map((most) => roundNumbers(low, high, (high - low) / most)).find((found, last) => last || found.values.length > 1);
  return values.map((value) => ({ value, label: number(value, gap) }));
}

export const stepTicks = ({ start, stop }, most) =>
  roundNumbers(start, stop, Math.max(1, (stop - start) / most)).values.map((step) => ({ step, label: count(step) }));

/** At round times. The axis counts steps, so times may jump, or go back. */
export function timeTicks(bins, view, most) {
  const timed = bins.filter(({ time }) => time !== null);
  const pairs = timed.slice(1).map((bin, index) => [timed[index], bin]).filter(([from, to]) => to.time > from.time);
  const paces = pairs.map(([from, to]) => (to.time - from.time) / (to.start - from.start)).sort((a, b) => a - b);
  const interval = INTERVALS.find((size) => size >= (paces[paces.length >> 1] * view.width) / most);
  return (interval ? pairs : []).flatMap(([from, to]) => {
    const time = roundedUp(from.time, interval);
    const step = from.start + ((to.start - from.start) * (time - from.time)) / (to.time - from.time);
    const label = interval >= MONTH ? monthOf(time) : time % DAY ? hourOf(time) : dayOf(time);
    // A round time may fall in a pause between two steps. The later step then has the label, with its own time.
    if (time < to.time && time > from.time && to.time - from.time > 2 * interval) return [{ step: to.start, label: dayOf(to.time) }];
    return time < to.time ? [{ step, label }] : [];
  });
}

function roundedUp(time, interval) {
  if (interval < MONTH) return Math.ceil(time / interval) * interval;
  const [date, months] = [new Date(time - 1), interval / MONTH];
  const passed = 12 * (date.getUTCFullYear() - 1970) + date.getUTCMonth();
  return Date.UTC(1970, (Math.floor(passed / months) + 1) * months);
}
