// What the user has typed and picked. It outlasts a reload or a visit elsewhere, and ends with the tab.

const PREFIX = "hastings.";
// What was too large for the browser's storage.
const unsaved = new Map();

export function recall(name, otherwise = null) {
  return JSON.parse(unsaved.get(name) ?? sessionStorage.getItem(PREFIX + name)) ?? otherwise;
}

export function remember(name, value) {
  const text = JSON.stringify(value);
  unsaved.delete(name);
  try {
    sessionStorage.setItem(PREFIX + name, text);
  } catch {
    unsaved.set(name, text);
  }
}

export function forgetAll() {
  unsaved.clear();
  for (const name of Object.keys(sessionStorage)) {
    if (name.startsWith(PREFIX)) sessionStorage.removeItem(name);
  }
}

addEventListener("beforeunload", (event) => unsaved.size && event.preventDefault());
