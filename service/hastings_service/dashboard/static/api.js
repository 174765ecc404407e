// The service's public API.

import { parseJson } from "./json.js";
import { askForKey, currentKey } from "./key.js";

/** A refusal, or a service that can't be reached, which has the status 0. */
export class Problem extends Error {
  constructor({ detail, status = 0, code, errors = [] }) {
    super(detail);
    Object.assign(this, { status, code, errors });
  }

  get mayPass() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

const UNREACHABLE = { detail: "The service can’t be reached." };

/** Relative to the page, so that a proxy may serve it all under a prefix. */
export function address(path, query = {}) {
  const url = new URL(path, document.baseURI);
  for (const [name, values] of Object.entries(query)) {
    for (const value of [values ?? []].flat()) url.searchParams.append(name, value);
  }
  return url;
}

async function send(path, options = {}) {
  const { query, ...init } = options;
  const key = currentKey();
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  const response = await fetch(address(path, query), { ...init, headers }).catch(unreachable);
  if (response.ok) return response;
  const fallback = { status: response.status, detail: `The service answered with ${response.status}.` };
  const problem = new Problem(await response.json().catch(() => fallback));
  if (response.status === 401 && (key !== currentKey() || (await askForKey(key && problem.message)))) {
    return send(path, options);
  }
  throw problem;
}

function unreachable(error) {
  throw error.name === "AbortError" ? error : new Problem(UNREACHABLE);
}

export async function get(path, query, signal) {
  return read(await send(path, { query, signal }));
}

/** `body` is text or a file. */
export async function post(path, body, query) {
  return read(await send(path, { method: "POST", body, query }));
}

export async function remove(path) {
  await send(path, { method: "DELETE" });
}

async function read(response) {
  return parseJson(await response.text().catch(unreachable));
}

/** The latest check's summary, or null before the first. */
export function getSummary(id, signal) {
  return get(`v1/jobs/${id}/summary`, {}, signal).catch((error) => {
    if (error.code === "no_summary") return null;
    throw error;
  });
}

/** A link streams to disk but can't carry a key, so with a key the file is fetched first. */
export async function download(path, query, name) {
  const href = currentKey()
    ? URL.createObjectURL(await (await send(path, { query })).blob())
    : address(path, query);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export function isSettled(job) {
  return job.status !== "queued" && job.status !== "running" && job.phase !== "checking";
}

/** The job at each change, until it has settled. EventSource can't send a key, so this reads the stream. */
export async function* jobEvents(id, signal) {
  const response = await send(`v1/jobs/${id}/events`, { signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  for (;;) {
    const { value, done } = await reader.read().catch(unreachable);
    if (done) throw new Problem(UNREACHABLE);
    const events = (pending + value).split("\n\n");
    pending = events.pop();
    for (const event of events.filter((text) => !text.startsWith(":"))) {
      const data = parseJson(event.slice(event.indexOf("data: ") + "data: ".length));
      if (event.startsWith("event: problem")) throw new Problem(data);
      yield data;
      if (isSettled(data)) return;
    }
  }
}
