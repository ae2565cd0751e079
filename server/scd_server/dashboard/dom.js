// Elements are built from nodes and strings, never from markup, so users' names and symbols stay text.

export const byId = (id) => document.getElementById(id);

const isGiven = (value) => value !== null && value !== undefined && value !== false;
const nodes = (children) =>
  [children]
    .flat(Infinity)
    .filter(isGiven)
    .map((child) => (child instanceof Node ? child : new Text(child)));

function setAttribute(element, name, value) {
  if (name === "style") element.style.cssText = value; // the content policy forbids the attribute
  else element.setAttribute(name, value);
}

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) if (isGiven(value)) setAttribute(element, name, value);
  for (const child of nodes(children)) element.append(child);
  return element;
}

export const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/**
 * Make the children of `parent` like these. Its own are edited in place, matched by `data-key` or else in order, so
 * that focus, a selection and a click under way all last.
 */
export function show(parent, ...children) {
  const present = [...parent.childNodes];
  const keyed = new Map(present.map((node) => [node.dataset?.key, node]));
  const unkeyed = present.filter((node) => !node.dataset?.key).values();
  const wanted = nodes(children).map((node) => {
    const twin = node.dataset?.key ? keyed.get(node.dataset.key) : unkeyed.next().value;
    return twin?.nodeName === node.nodeName ? updated(twin, node) : node;
  });
  const kept = new Set(wanted);
  for (const node of present) if (!kept.has(node)) node.remove();
  let place = parent.firstChild;
  for (const node of wanted) {
    // To move a node would take its focus, so the others go round it.
    if (node === place || node.contains(document.activeElement)) place = node.nextSibling;
    else parent.insertBefore(node, place);
  }
}

function updated(node, model) {
  if (node.isEqualNode(model)) return node;
  if (node instanceof Text) return Object.assign(node, { data: model.data });
  // What the reader has unfolded stays so.
  for (const name of node.getAttributeNames()) if (name !== "open" && !model.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of model.attributes) if (node.getAttribute(name) !== value) setAttribute(node, name, value);
  show(node, [...model.childNodes]);
  return node;
}

/** Hears clicks on whatever inside `parent` has this data attribute, and passes on its value. */
export function onClick(parent, name, listener) {
  parent.addEventListener("click", ({ target }) => {
    const value = target.closest(`[data-${name}]`)?.dataset[name];
    if (value !== undefined) listener(value);
  });
}
