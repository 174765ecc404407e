// A spec as commands that run it. A key is named by its variable, and never written out.

import { address, isSettled } from "./api.js";
import { layOut } from "./json.js";
import { currentKey } from "./key.js";

/** The spec that gives a job's draws, though it was extended, cancelled or stopped by the clock. */
export function repeatingSpec(job, submitted) {
  const { draws, until, ...spec } = submitted;
  const kept = (isSettled(job) && job.draws_available) || job.settings.draws;
  const goal = kept ? { draws: kept } : { until: job.settings.until };
  // The goal that it began with chose how it is thinned.
  const thin = job.settings.thin && !(draws && kept) && { thin: job.settings.thin };
  return { ...spec, ...goal, ...thin, seed: job.seed };
}

export function asCurl(spec) {
  return [
    `curl ${quoted(address("v1/jobs", { wait: 60 }).href)}`,
    ...(currentKey() ? ['-H "Authorization: Bearer $HASTINGS_API_KEY"'] : []),
    "-H 'Content-Type: application/json'",
    `--data-raw ${quoted(layOut(spec))}`,
  ].join(" \\\n  ");
}

export function asPython(spec) {
  return `from hastings_service.client import Client

spec = ${layOut(spec, pythonLiteral)}
${currentKey() ? "\n# The key comes from HASTINGS_API_KEY." : ""}
with Client(${pythonLiteral(address(".").href.replace(/\/$/, ""))}) as client:
    job = client.run(spec)
    print(job.summary())
`;
}

/** Between single quotes, a POSIX shell gives no character a meaning but the single quote. */
function quoted(text) {
  return `'${text.replaceAll("'", "'\\''")}'`;
}

function pythonLiteral(value) {
  const json = JSON.stringify(value);
  return { true: "True", false: "False", null: "None" }[json] ?? json;
}
