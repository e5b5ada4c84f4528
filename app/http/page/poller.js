// Runs a task again and again: one run at a time, and none while the tab is hidden.

const REST_MS = 1000;
const REST_PER_WORK = 4; // a slow question is asked less often

export class Poller {
  #task;
  #timer;
  #run = new AbortController();

  /** `task(signal)` must show nothing once its signal is aborted. */
  constructor(task) {
    this.#task = task;
    document.addEventListener("visibilitychange", () => this.restart());
  }

  stop() {
    clearTimeout(this.#timer);
    this.#run.abort();
  }

  async restart() {
    this.stop();
    if (document.hidden) return;
    const { signal } = (this.#run = new AbortController());
    const beganMs = performance.now();
    await this.#task(signal);
    const restMs = Math.min(Math.max(REST_MS, REST_PER_WORK * (performance.now() - beganMs)), 15 * REST_MS);
    if (!signal.aborted) this.#timer = setTimeout(() => this.restart(), restMs);
  }
}
