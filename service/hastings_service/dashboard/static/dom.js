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

/** The focus passes from an element that is replaced to the new one of the same id. */
export function fill(element, ...children) {
  const focused = element.contains(document.activeElement) && document.activeElement.id;
  element.replaceChildren();
  for (const child of children.flat(Infinity).filter(isPresent)) element.append(child);
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  return element;
}

/** Fills a live region only if that changes it, which keeps the selection inside it. */
export function refill(element, ...children) {
  const fresh = fill(element.cloneNode(), children);
  if (!fresh.isEqualNode(element)) fill(element, [...fresh.childNodes]);
}

function isPresent(value) {
  return value !== null && value !== undefined && value !== false;
}

export function go(path) {
  location.hash = `#/${path}`;
}
