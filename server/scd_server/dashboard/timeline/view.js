// The range of steps in view. One that reaches the latest step moves on with the stream.

const NARROWEST = 20;

export class View {
  total = 0;
  #width = Infinity;
  #stop = Infinity;

  get width() {
    return Math.min(this.#width, Math.max(this.total, 1));
  }

  get stop() {
    return Math.min(this.#stop, Math.max(this.total, 1));
  }

  get start() {
    return Math.max(0, this.stop - this.width);
  }

  get isWhole() {
    return this.#width >= this.total;
  }

  /** In whole steps, or null for all. */
  get range() {
    return this.isWhole ? null : { start: Math.floor(this.start), stop: Math.ceil(this.stop) };
  }

  set(start, stop) {
    const width = Math.max(stop - start, NARROWEST);
    const end = Math.max(start, 0) + width;
    this.#width = width < this.total ? width : Infinity;
    this.#stop = end < this.total ? end : Infinity;
  }

  showAll() {
    this.set(0, Infinity);
  }

  /** By a share of its width. */
  pan(share) {
    if (!this.isWhole) this.set(this.start + share * this.width, this.stop + share * this.width);
  }

  /** The step that lies at the share `about` of its width stays there. */
  zoom(factor, about = 0.5) {
    const width = Math.max(this.width / factor, NARROWEST);
    const start = this.start + about * (this.width - width);
    this.set(start, start + width);
  }

  centre(step, width = this.width) {
    this.set(step - width / 2, step + width / 2);
  }
}
