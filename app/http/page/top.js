// The top items as bars, and the share of everything else.

import { byId, setBar, setItemRows, setText, setTexts } from "./dom.js";
import { intervalText, numberText, shareText } from "./text.js";

export function showTop({ items, total, unlisted_max: unlistedMax }) {
  const most = Math.max(...items.map((entry) => entry.count));
  setItemRows(byId("items"), "item-row", items, (row, { lower, count, error, guaranteed }, index) => {
    const [lowerShare, upperShare] = [shareText(lower, total), shareText(count, total)];
    setTexts(row, {
      ".rank": String(index + 1),
      ".lower": numberText(lower),
      ".upper": error > 0 ? `to ${numberText(count)}` : "exact",
      ".share-lower": lowerShare,
      ".share-upper": lowerShare === upperShare ? "" : `to ${upperShare}`,
    });
    setBar(row, lower, count, most);
    const mark = row.querySelector(".mark b");
    setText(mark, guaranteed ? "✓" : "?");
    mark.title = guaranteed ? "Guaranteed" : "Not guaranteed";
    mark.classList.toggle("sure", guaranteed);
  });
  byId("leaders").hidden = !items.length;
  byId("no-items").hidden = items.length > 0;

  const [lower, upper] = ["count", "lower"].map((bound) => items.reduce((rest, entry) => rest - entry[bound], total));
  setTexts(document, {
    "#rest-share": `${intervalText(shareText(lower, total), shareText(upper, total))} of the total`,
    "#rest-most": unlistedMax > 0 ? `No unlisted item has more than ${numberText(unlistedMax)}` : "",
  });
  setBar(byId("rest"), lower, upper, total);
}
