// Builds elements. Text only ever enters the page as a text node, so it is never read as markup.

/** An attribute that starts with "on" is a listener. Null and false attributes and children are left out. */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (isPresent(value)) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity).filter(isPresent)) element.append(child);
  return element;
}

/**
 * Fills a live region only if that changes it, which keeps the focus and the selection inside it. If it does
 * change, the focus goes back to the element of the same id.
 */
export function refill(element, ...children) {
  const fresh = fill(element.cloneNode(), children);
  if (fresh.isEqualNode(element)) return;
  const focused = element.contains(document.activeElement) && document.activeElement.id;
  fill(element, [...fresh.childNodes]);
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

function isPresent(value) {
  return value !== null && value !== undefined && value !== false;
}

export function go(path) {
  location.hash = `#/${path}`;
}
