// The items that rose and fell most, each with the interval that its change lies in.

import { byId, setBar, setItemRows, setText, setTexts } from "./dom.js";
import { boundsText, changeText, numberText, periodText } from "./text.js";

export function showMovers(answer) {
  const { baseline, rising, falling } = answer;
  const most = Math.max(...rising.map((each) => each.change_upper), ...falling.map((each) => -each.change_lower));
  setText(byId("against"), `Compared with ${periodText(baseline)}, which has a total of ${numberText(baseline.total)}.`);
  byId("baseline-incomplete").hidden = !baseline.incomplete;
  byId("filling").hidden = answer.status === "closed";
  showSide("rising", rising, 1, most);
  showSide("falling", falling, -1, most);
}

/** The bounds cover the events that were counted. Where others may be missing, a clear change is only "as counted". */
function showSide(id, movers, sign, most) {
  setItemRows(byId(id), "mover-row", movers, (row, mover) => {
    const [least, furthest] = sign > 0 ? [mover.change_lower, mover.change_upper] : [mover.change_upper, mover.change_lower];
    const isClear = sign * least > 0;
    const [first, second] = isClear ? [least, furthest] : [mover.change_lower, mover.change_upper];
    setTexts(row, {
      ".counts": `${boundsText(mover.baseline_lower, mover.baseline_upper)} → ${boundsText(mover.lower, mover.upper)}`,
      ".least": changeText(first),
      ".most": second - first ? `to ${changeText(second)}` : "exact",
      ".verdict": mover.certain ? "✓ certain" : isClear ? "as counted" : "uncertain",
    });
    row.querySelector(".verdict").classList.toggle("sure", mover.certain);
    row.classList.toggle("uncertain", !isClear);
    setBar(row, sign * least, sign * furthest, most);
  });
  byId(`no-${id}`).hidden = movers.length > 0;
}
