// The service's public API.

import { parseJson } from "./json.js";
import { askForKey, currentKey } from "./key.js";

/** A refusal, or a service that can't be reached, which has the status 0. */
export class Problem extends Error {
  constructor({ detail, status = 0, code, errors = [] }) {
    super(detail);
    Object.assign(this, { status, code, errors });
  }

  get reasons() {
    return this.errors.map(({ msg }) => msg).join("\n") || this.message;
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

async function sendWith(key, path, { query, headers, ...init } = {}) {
  headers = { ...headers, ...(key && { Authorization: `Bearer ${key}` }) };
  const response = await fetch(address(path, query), { ...init, headers }).catch(unreachable);
  if (response.ok) return response;
  const fallback = { status: response.status, detail: `The service answered with ${response.status}.` };
  throw new Problem({ ...fallback, ...(await response.json().catch(() => null)) });
}

/** A request that lacked a key is sent again with one. What was asked under one key never is under another. */
async function send(path, options) {
  const key = currentKey();
  try {
    return await sendWith(key, path, options);
  } catch (error) {
    if (error.status !== 401) throw error;
    if (key === currentKey()) await changeKey(key && error.message);
    if (key || !currentKey()) throw error;
    return send(path, options);
  }
}

export function changeKey(refusal) {
  return askForKey((key) => sendWith(key, "v1/usage"), refusal);
}

function unreachable(error) {
  throw error.name === "AbortError" ? error : new Problem(UNREACHABLE);
}

export async function get(path, query, signal) {
  return read(await send(path, { query, signal }));
}

/** `body` is text, a file, or an object to send as JSON. */
export async function post(path, body, options) {
  return read(await send(path, { method: "POST", body: encoded(body), ...options }));
}

function encoded(body) {
  return body?.constructor === Object ? JSON.stringify(body) : body;
}

/** Gives a `post` for one form. If a reply is lost, a second press does nothing more than the first did. */
export function poster() {
  const keys = new Map();
  return async (path, body) => {
    const request = path + encoded(body);
    if (!keys.has(request)) keys.set(request, crypto.getRandomValues(new Uint32Array(4)).join("-"));
    const reply = await post(path, body, { headers: { "Idempotency-Key": keys.get(request) } });
    keys.delete(request);
    return reply;
  };
}

/** `options` say how to read the file. */
export async function upload(file, options) {
  // To a request, a file that can't be read looks like a service that can't be reached.
  await file
    .slice(0, 1)
    .text()
    .catch(() => {
      throw new Error(`${file.name} has been changed or moved since it was chosen. Choose it again.`);
    });
  return post("v1/datasets", file, { query: { name: file.name.slice(0, 255), ...options } });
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

/**
 * A link streams to disk, but can't carry a key and hides a refusal from the page. So the file is asked for
 * here first: all of it with a key, and otherwise just enough to see that it comes.
 */
export async function download(path, query, name) {
  const response = await send(path, { query });
  let href = address(path, query);
  if (currentKey()) href = URL.createObjectURL(await response.blob().catch(unreachable));
  else await response.body.cancel();
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export function isSettled(job) {
  return job.status !== "queued" && job.status !== "running" && job.phase !== "checking";
}
