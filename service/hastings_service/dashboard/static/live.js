// Keeps a view current. It asks again and again, and holds no stream open: a browser allows a site six
// connections for all of its tabs.

/** Milliseconds to the next look, at something that is changing and at something that may. */
export const SOON = 400;
export const LATER = 2000;

/**
 * Gives a function that runs `work` now, or once more as soon as it is free. `work` may resolve to the
 * milliseconds until it wants to run again, which in a hidden tab waits until the tab is shown.
 * `report` is told of each run's fault, or of null. A fault that may pass is tried again.
 */
export function repeated(work, signal, report) {
  let [running, wanted, timer] = [false, false, null];

  async function run() {
    wanted = true;
    while (wanted && !running && !signal.aborted) {
      clearTimeout(timer);
      [running, wanted] = [true, false];
      const { rest, error = null } = await work().then(
        (rest) => ({ rest }),
        (error) => ({ error, rest: error.mayPass && LATER }),
      );
      running = false;
      if (signal.aborted) return;
      report(error);
      timer = rest ? setTimeout(() => document.hidden || run(), rest) : null;
    }
  }

  document.addEventListener("visibilitychange", () => timer && !document.hidden && run(), { signal });
  return run;
}
