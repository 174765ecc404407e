// Keeps a view current without flooding the service.

const RETRY_MILLISECONDS = 2000;

export function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/** Runs `work` to its end, starting it again after a fault that may pass. `report` is told of each fault. */
export async function persist(work, signal, report) {
  while (!signal.aborted) {
    try {
      return await work();
    } catch (error) {
      if (signal.aborted) return;
      report(error);
      if (!error.mayPass) return;
      await sleep(RETRY_MILLISECONDS);
    }
  }
}

/** Gives a function that asks for `work`. Runs never overlap, and the last request is always served. */
export function coalesced(work, restMilliseconds) {
  let running = false;
  let wanted = false;
  return async () => {
    wanted = true;
    if (running) return;
    running = true;
    while (wanted) {
      wanted = false;
      await work();
      await sleep(restMilliseconds);
    }
    running = false;
  };
}
