// Reads the address, asks the worker, and shows the answer or what went wrong. Then does it again.

import { current, groupOf, link, pick } from "./address.js";
import { ApiError, ask, getRankings, hasToken, keepToken } from "./api.js";
import { listenToControls, releaseCustomRange, showControls, showCustomRange, showGroups } from "./controls.js";
import { byId, hasSelection, setText } from "./dom.js";
import { askHistory, listenToHistory, markChosenRow, showChosen, showHistory } from "./history.js";
import { showMovers } from "./movers.js";
import { Poller } from "./poller.js";
import { showSummary } from "./summary.js";
import { printable, timeText } from "./text.js";
import { showTop } from "./top.js";

class Page {
  #poller = new Poller((signal) => this.#refresh(signal));
  #paused = false;
  #shown = null; // the answer on screen, with the address and the question that it answers

  start() {
    listenToControls(() => this.#shown?.answer);
    listenToHistory();
    addEventListener("hashchange", () => this.#navigate());
    byId("pause").addEventListener("click", () => {
      this.#paused = !this.#paused;
      setText(byId("pause"), this.#paused ? "Resume" : "Pause");
      this.#poller.restart();
    });
    byId("sign-in").addEventListener("submit", (event) => {
      event.preventDefault();
      keepToken(byId("token").value.trim());
      event.target.reset();
      event.target.hidden = true;
      this.#navigate();
    });
    this.#navigate();
  }

  #navigate() {
    showChosen(current().get("item"));
    if (this.#shown?.question !== question()) {
      releaseCustomRange();
      byId("results").ariaBusy = true;
      showState("Loading");
    }
    if (this.#shown) this.#shown.address = null;
    this.#poller.restart();
  }

  /** Whether the screen must stay as it is. A new address is always answered. */
  #holds() {
    const held = this.#shown?.address === location.hash && (this.#paused || hasSelection());
    if (held) showState(this.#paused ? "Paused" : "Paused while text is selected", "held");
    return held;
  }

  async #refresh(signal) {
    if (this.#holds()) return;
    try {
      const loaded = await this.#load(current(), signal);
      if (!signal.aborted && !this.#holds()) this.#show(loaded);
    } catch (error) {
      if (!signal.aborted) this.#fail(error);
    }
  }

  async #load(asked, signal) {
    const rankings = await getRankings(signal);
    const name = asked.get("ranking") ?? rankings[0]?.name;
    if (name === undefined) throw new ApiError(503, "No ranking has reported yet");
    const ranking = rankings.find((each) => each.name === name);
    const timed = ranking?.window !== null;
    const view = timed && asked.get("view") === "movers" ? "movers" : "top";
    showControls(asked, rankings, ranking, view);
    if (this.#shown?.question !== question()) showGroups(this.#shown?.answer.ranking === name ? this.#shown.groups : []);

    const range = timed ? pick(asked, "from", "to") : [];
    const options = view === "movers" ? pick(asked, "k", "baseline") : pick(asked, "k");
    const answer = await ask({ name }, view, [...range, ...options, ...groupOf(asked)], signal);
    // Of the answer's own range, since the default one differs by view.
    const answered = answer.start ? { from: answer.start, to: answer.end } : {};
    const { groups } = ranking?.group_by.length ? await ask(ranking, "groups", answered, signal) : { groups: [] };
    const history = asked.has("item") ? await askHistory(asked, ranking, answer, signal) : null;
    return { view, answer, groups, history };
  }

  #show({ view, answer, groups, history }) {
    if (this.#shown?.question !== question()) showCustomRange(answer);
    this.#shown = { address: location.hash, question: question(), answer, groups };
    const fresh = showSummary(answer);
    (view === "top" ? showTop : showMovers)(answer);
    showGroups(groups);
    markChosenRow(current().get("item"));
    if (history) showHistory(history, answer);
    for (const each of ["top", "movers"]) byId(each).hidden = each !== view;
    byId("problem").hidden = true;
    Object.assign(byId("results"), { hidden: false, ariaBusy: false, className: "" });
    document.title = `${answer.ranking} · topstream`;
    if (!this.#holds()) showState(fresh ? "Live" : "Behind", fresh ? "good" : "held");
  }

  /** A passing failure leaves the last answer on screen, marked as old, but never under another question. */
  #fail(error) {
    if (error.status === 401) return this.#askForToken();
    const passing = error.status === 0 || error.status >= 500;
    if (!passing || this.#shown?.question !== question()) this.#shown = null;
    const kept = this.#shown ? ` Below is the answer of ${timeText(this.#shown.answer.published_at)}.` : "";
    const cause = printable(error.message).replace(/^./, (letter) => letter.toUpperCase());
    setText(byId("problem"), passing ? `${cause}. Trying again.${kept}` : cause);
    byId("problem").hidden = false;
    Object.assign(byId("results"), { hidden: !this.#shown, ariaBusy: false, className: "old" });
    showState({ 0: "No connection", 503: "Waiting" }[error.status] ?? "Failed", "bad");
  }

  #askForToken() {
    this.#poller.stop();
    this.#shown = null;
    for (const id of ["controls", "results", "problem"]) byId(id).hidden = true;
    byId("sign-in").hidden = false;
    byId("token-refused").hidden = !hasToken();
    byId("token").focus();
    showState("Needs the token", "held");
  }
}

/** What the list answers: the address but for the chosen item. */
const question = () => link({ item: "" });

function showState(text, tone = "") {
  setText(byId("state"), text);
  byId("state").dataset.tone = tone;
}

new Page().start();
