// JSON as people read it: laid out compactly, and searched by path.

const WIDTH = 78;
export const TOKENS = /"(?:[^"\\\n]|\\.)*"|[{}[\]:,]|[^\s{}[\]:,"]+/g;

/** A seed may be too large for a JavaScript number, so it is kept as it was written. */
export function parseJson(text) {
  if (!/"seed":\s*\d{16}/.test(text)) return JSON.parse(text);
  const keepSeed = (key, value, { source }) =>
    key === "seed" && value > Number.MAX_SAFE_INTEGER ? JSON.rawJSON(source) : value;
  return JSON.parse(text, keepSeed);
}

/** Whatever fits a line stays on one. `write` spells everything that is not a list or an object. */
export function layOut(value, write = JSON.stringify, indent = "", used = 0) {
  if (typeof value !== "object" || value === null || "rawJSON" in value) return write(value);
  const isList = Array.isArray(value);
  const [open, close] = isList ? "[]" : "{}";
  const inner = `${indent}  `;
  const items = Object.entries(value).map(([key, item]) => {
    const label = isList ? "" : `${write(key)}: `;
    return label + layOut(item, write, inner, label.length);
  });
  const line = open + items.join(", ") + close;
  if (!line.includes("\n") && indent && indent.length + used + line.length <= WIDTH) return line;
  const rows = isList && value.every((item) => typeof item === "number") ? wrap(items, inner) : items;
  return `${open}\n${rows.map((row) => inner + row).join(",\n")}\n${indent}${close}`;
}

function wrap(items, indent) {
  const rows = [];
  for (const item of items) {
    if (rows.length && indent.length + rows.at(-1).length + item.length + 3 <= WIDTH) {
      rows.push(`${rows.pop()}, ${item}`);
    } else rows.push(item);
  }
  return rows;
}

/** Where an error of the API lies in the text that was sent, as [start, end], or null if nowhere. */
export function locate(text, { loc, line, column }) {
  if (!loc.length || loc[0] === "body") return line ? wordAt(text, offsetOf(text, line, column)) : null;
  let node = outline(text.matchAll(TOKENS));
  let found = null;
  for (const step of loc) {
    node = node?.children.get(String(step));
    found = node ?? found;
  }
  if (!found) return null;
  return (node && line && withinText(text, node, line, column)) || found.span;
}

/** Each value's first token and children. Its span is its key, and the value too if that is one token. */
function outline(tokens, first = tokens.next().value, key = null) {
  const isNested = first[0] === "{" || first[0] === "[";
  const last = isNested ? (key ?? first) : first;
  const node = { first, span: [(key ?? first).index, last.index + last[0].length], children: new Map() };
  while (isNested) {
    const token = tokens.next().value;
    if (token[0] === "}" || token[0] === "]") break;
    if (token[0] === ",") continue;
    if (first[0] === "[") node.children.set(String(node.children.size), outline(tokens, token));
    else {
      tokens.next();
      node.children.set(JSON.parse(token[0]), outline(tokens, tokens.next().value, token));
    }
  }
  return node;
}

/** A model's lines are counted through all of its strings, in which a character may be an escape. */
function withinText(text, node, line, column = 1) {
  let [atLine, atColumn] = [1, 1];
  for (const { first } of node.children.size ? node.children.values() : [node]) {
    for (const character of first[0].slice(1).matchAll(/\\u.{4}|\\.|./gu)) {
      if (atLine === line && atColumn === column) return wordAt(text, first.index + 1 + character.index);
      const endsLine = character[0] === "\\n" || character[0] === '"';
      [atLine, atColumn] = endsLine ? [atLine + 1, 1] : [atLine, atColumn + 1];
    }
  }
  return null;
}

export function offsetOf(text, line, column = 1) {
  const before = text.split("\n").slice(0, line - 1);
  return Math.max(0, Math.min(before.join("").length + before.length + column, text.trimEnd().length) - 1);
}

export function wordAt(text, start) {
  return [start, start + Math.max(1, text.slice(start).match(/^\w*/)[0].length)];
}
