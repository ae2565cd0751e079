// Turns the mouse, fingers and keys into moves of the view.

const TAP_PIXELS = 4;
const PIXELS_TO_DOUBLE = 250;
const PIXELS_A_LINE = 30;

export const KEYS = {
  "+": "in",
  "=": "in",
  "-": "out",
  0: "all",
  Escape: "all",
  ArrowLeft: "left",
  ArrowRight: "right",
  Home: "first",
  End: "last",
  p: "previous",
  n: "next",
};

/** `shareAt` tells how far across the plot a pointer is. `point` gets the pointer, or null once it has left. */
export function watchGestures(chart, view, { shareAt, moved, point, tap }) {
  const held = new Map();
  let travel = 0;

  function grip() {
    const [first, second = first] = held.values();
    return { share: (shareAt(first) + shareAt(second)) / 2, spread: Math.hypot(first.x - second.x, first.y - second.y) };
  }

  chart.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    travel = held.size ? Infinity : 0;
    held.set(event.pointerId, event);
    chart.setPointerCapture(event.pointerId);
    point(event);
  });
  chart.addEventListener("pointermove", (event) => {
    if (!held.has(event.pointerId)) return point(event);
    const before = grip();
    travel += Math.abs(event.x - held.get(event.pointerId).x);
    held.set(event.pointerId, event);
    const after = grip();
    if (before.spread && after.spread) view.zoom(after.spread / before.spread, before.share);
    view.pan(before.share - after.share);
    point(held.size > 1 ? null : event);
    moved();
  });
  chart.addEventListener("pointerup", (event) => held.delete(event.pointerId) && travel < TAP_PIXELS && tap(event));
  chart.addEventListener("pointercancel", (event) => held.delete(event.pointerId));
  chart.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && point(null));
  chart.addEventListener("dblclick", (event) => {
    view.zoom(4, shareAt(event));
    moved();
  });
  chart.addEventListener(
    "wheel",
    (event) => {
      const scale = event.deltaMode ? PIXELS_A_LINE : 1;
      const isSideways = Math.abs(event.deltaX) > Math.abs(event.deltaY);
      if (view.isWhole && !event.ctrlKey && (isSideways || event.deltaY > 0)) return; // the page scrolls on
      event.preventDefault();
      if (isSideways) view.pan((scale * event.deltaX) / chart.clientWidth);
      // A pinch on a touchpad comes as small turns with Ctrl.
      else view.zoom(2 ** ((-scale * event.deltaY * (event.ctrlKey ? 3 : 1)) / PIXELS_TO_DOUBLE), shareAt(event));
      moved();
    },
    { passive: false },
  );
}
