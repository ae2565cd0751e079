// A run of a stream's steps in bins, read from the server a page at a time.

import * as api from "../api.js";
import { onClock, symbol } from "../format.js";

export class Trace {
  bins = [];

  constructor(start, stride, channels) {
    Object.assign(this, { start, stop: start, stride, channels });
  }

  isLike(stride, channels) {
    return stride === this.stride && channels.every((name) => this.channels.includes(name));
  }

  async extend(info, stop) {
    const page = await api.trace(info, { start: this.stop, stop, stride: this.stride, channel: this.channels });
    const bins = page.steps.map((_, index) => binOf(page, index));
    if (this.bins.length && bins[0]?.start % this.stride) bins[0] = joined(this.bins.pop(), bins[0]);
    this.bins = this.bins.concat(bins);
    this.stop = bins.length ? page.stop : stop;
    return this;
  }

  /** The mean length and reward of the episodes that end in each bin, if their start is known. */
  episodes() {
    const found = [];
    let [start, earned] = [this.bins[0]?.start === 0 ? 0 : null, 0];
    for (const { stop, ended, reward, openSteps, openReward } of this.bins) {
      earned += reward;
      if (!ended) continue;
      const end = stop - openSteps;
      if (start !== null) found.push({ start, stop: end, length: (end - start) / ended, reward: (earned - openReward) / ended });
      [start, earned] = [end, openReward];
    }
    return found;
  }
}

function binOf({ steps, stop, times, channels, episodes }, index) {
  const entry = ({ count, values, low, mean, high }) =>
    values
      ? { count: count[index], values: new Map(values.map((one) => [symbol(one.value), one.count[index]])) }
      : { count: count[index], low: low[index] ?? Infinity, mean: mean[index] ?? 0, high: high[index] ?? -Infinity };
  return {
    start: steps[index],
    stop: steps[index + 1] ?? stop,
    time: times[index] && onClock(times[index]),
    channels: new Map(channels.map((channel) => [channel.name, entry(channel)])),
    ended: episodes.ended[index],
    reward: episodes.reward[index],
    openSteps: episodes.open_steps[index],
    openReward: episodes.open_reward[index],
  };
}

/** Two parts of one bin. */
function joined(first, second) {
  const carried = second.ended ? { openSteps: 0, openReward: 0 } : first;
  return {
    ...first,
    stop: second.stop,
    channels: new Map([...first.channels].map(([name, entry]) => [name, joinedEntry(entry, second.channels.get(name))])),
    ended: first.ended + second.ended,
    reward: first.reward + second.reward,
    openSteps: carried.openSteps + second.openSteps,
    openReward: carried.openReward + second.openReward,
  };
}

function joinedEntry(first, second) {
  const count = first.count + second.count;
  if (first.values) {
    const values = new Map(first.values);
    for (const [value, times] of second.values) values.set(value, times + (values.get(value) ?? 0));
    return { count, values };
  }
  const mean = (first.mean * first.count + second.mean * second.count) / (count || 1);
  return { count, mean, low: Math.min(first.low, second.low), high: Math.max(first.high, second.high) };
}
