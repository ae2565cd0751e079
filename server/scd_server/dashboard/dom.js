// Elements are built from nodes and strings, never from markup, so users' names and symbols stay text.

export const byId = (id) => document.getElementById(id);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat(Infinity).filter((child) => child !== null && child !== false));
  return element;
}

export const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Give `parent` these children. Those it has already stay in place, and keep focus and selection. */
export function show(parent, children) {
  const wanted = children.map((child, index) => (parent.children[index]?.isEqualNode(child) ? parent.children[index] : child));
  for (const [index, child] of wanted.entries()) {
    const present = parent.children[index];
    if (!present) parent.append(child);
    else if (present !== child) present.replaceWith(child);
  }
  while (parent.children.length > wanted.length) parent.lastElementChild.remove();
}

export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

const HUES = 8;
export const hue = (context) => `hue-${context % HUES}`;
