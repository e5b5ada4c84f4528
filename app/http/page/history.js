// One item over time: choosing it, copying it, and its chart.

import { current, go, groupOf } from "./address.js";
import { ask } from "./api.js";
import { byId, hasSelection, setBar, setItem, setRows, setText, setTexts } from "./dom.js";
import { parseTyped } from "./json.js";
import { boundsText, intervalText, numberText, periodText, printable, shareText, timeText } from "./text.js";

const FEWEST_PANES = 30; // a shorter range is shown with what led up to it
const MOST_STEPS = 60;

export function listenToHistory() {
  byId("answer").addEventListener("click", ({ target }) => {
    const row = target.closest("[data-key]");
    if (row && (target.closest("button") || !hasSelection())) open(row.dataset.key);
  });
  byId("look-up").addEventListener("submit", (event) => {
    event.preventDefault();
    open(byId("wanted").value);
  });
  byId("close").addEventListener("click", close);
  byId("results").addEventListener("keydown", ({ key }) => key === "Escape" && current().has("item") && close());
  byId("copy").addEventListener("click", copy);
}

/** At once, so that one item's figures never stand under another's name. */
export function showChosen(text) {
  const panel = byId("history");
  panel.hidden = text === null;
  byId("no-history").hidden = text !== null;
  if (text === null || panel.dataset.item === text) return;
  panel.dataset.item = text;
  setItem(byId("chosen"), parseTyped(text));
  setTexts(panel, { "#history-note": "Loading", "#copy": "Copy item" });
  byId("history-answer").hidden = true;
}

export function markChosenRow(text) {
  for (const row of byId("answer").querySelectorAll("[data-key]")) row.ariaCurrent = row.dataset.key === text;
}

/** Gives a refusal as its result, since the list is worth showing without the history. */
export async function askHistory(asked, ranking, answer, signal) {
  const parameters = [["item", asked.get("item")], ...groupOf(asked)];
  if (answer.start) {
    const first = answer.baseline && !asked.has("baseline") ? answer.baseline : answer;
    const leadMs = Math.max(Date.parse(answer.end) - FEWEST_PANES * ranking.window.pane_ms, Date.parse(ranking.start ?? answer.start));
    const from = new Date(Math.min(Date.parse(first.start), leadMs)).toISOString();
    parameters.push(["from", from], ["to", answer.end], ["steps", MOST_STEPS]);
  }
  return ask(ranking, "item", parameters, signal).catch((error) => error);
}

export function showHistory(history, answer) {
  byId("history-answer").hidden = history instanceof Error;
  if (history instanceof Error) return setText(byId("history-note"), `No history: ${printable(history.message)}`);
  const { item, lower, upper, total, steps } = history;
  const peak = Math.max(0, ...steps.map((step) => step.upper));
  setItem(byId("chosen"), item);
  setTexts(document, {
    "#history-note": periodText(history),
    // It is asked after the list, so it may have counted more.
    "#history-as-of": history.status === "open" && history.as_of ? `Count at ${timeText(history.as_of)}` : "Count",
    "#history-count": boundsText(lower, upper),
    "#history-share": intervalText(shareText(lower, total), shareText(upper, total)),
    "#peak": numberText(peak),
    "#chart-start": timeText(history.start),
    "#chart-end": timeText(history.end),
  });
  byId("history-incomplete").hidden = !history.incomplete;
  byId("over-time").hidden = !steps.length;
  setRows(byId("chart"), "step-bar", steps, (step) => step.start, (bar, step) => {
    setBar(bar, step.lower, step.upper, peak);
    bar.title = `${periodText(step)}\n${boundsText(step.lower, step.upper)} of ${numberText(step.total)}`;
    bar.classList.toggle("asked", history.start !== answer.start && Date.parse(step.end) > Date.parse(answer.start));
  });
  setRows(byId("steps"), "step-row", steps.toReversed(), (step) => step.start, (row, step) => {
    setTexts(row, { ".start": timeText(step.start), ".lower": numberText(step.lower), ".upper": numberText(step.upper) });
  });
}

function open(text) {
  go({ item: text });
  showChosen(text);
  byId("history").focus({ preventScroll: true });
  byId("history").scrollIntoView({ block: byId("history").getBoundingClientRect().top > innerHeight / 2 ? "start" : "nearest" });
}

function close() {
  const button = [...byId("answer").querySelectorAll("[aria-current=true] button")].find((each) => each.checkVisibility());
  (button ?? byId("answer")).focus();
  go({ item: "" });
}

/** Copies the item as it is shown, so no control character reaches a shell. Over plain HTTP it can only be selected. */
async function copy() {
  try {
    await navigator.clipboard.writeText(byId("chosen").textContent);
    setText(byId("copy"), "Copied");
    setTimeout(() => setText(byId("copy"), "Copy item"), 2000);
  } catch {
    getSelection().selectAllChildren(byId("chosen"));
  }
}
