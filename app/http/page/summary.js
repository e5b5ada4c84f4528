// What every answer says of itself: its range, its total, and how fresh and complete it is.

import { byId, setTexts } from "./dom.js";
import { durationText, numberText, periodText, timeText } from "./text.js";

const BEHIND_MS = 30_000;

/** Returns whether the answer is fresh. Its age is by the workers' clocks, never the browser's. */
export function showSummary(answer) {
  const ageMs = answer.as_of && Date.parse(answer.published_at) - Date.parse(answer.as_of);
  setTexts(document, {
    "#period": periodText(answer),
    "#total": numberText(answer.total),
    "#status": answer.status === "open" ? "Still filling" : "Closed",
    "#age": answer.as_of ? `${timeText(answer.as_of)}, ${durationText(ageMs)} old` : "None yet",
    "#watermark": answer.watermark ? timeText(answer.watermark) : "Not yet known",
  });
  byId("incomplete").hidden = !answer.incomplete;
  byId("behind").hidden = ageMs <= BEHIND_MS;
  return ageMs <= BEHIND_MS;
}
