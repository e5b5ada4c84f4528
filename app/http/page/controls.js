// The controls show the address and change it. They hold no state of their own.

import { current, go, groupOf, link } from "./address.js";
import { byId, setText } from "./dom.js";
import { parseTyped } from "./json.js";
import { itemText } from "./text.js";

const HOUR_MS = 3_600_000;
const BASELINES = [["", "The range before", 0], ["1h", "An hour earlier", 1], ["1d", "A day earlier", 24], ["7d", "A week earlier", 168]];
const ROWS = ["10", "25", "100"];

/** `shownRange()` gives the range on screen, which a custom range starts from. */
export function listenToControls(shownRange) {
  const onChange = (id, changes) => byId(id).addEventListener("change", ({ target }) => go(changes(target.value)));
  onChange("ranking", (ranking) => ({ ranking, group: "", item: "", baseline: "" }));
  onChange("group", (group) => ({ group }));
  onChange("baseline", (baseline) => ({ baseline }));
  onChange("k", (k) => ({ k }));
  onChange("range", (from) => {
    if (from !== "custom") return { from, to: "" };
    const { start, end } = shownRange() ?? {};
    return { from: start ?? new Date(Date.now() - HOUR_MS).toISOString(), to: end ?? new Date().toISOString() };
  });
  byId("custom").addEventListener("submit", (event) => {
    event.preventDefault();
    go({ from: new Date(byId("from").value).toISOString(), to: new Date(byId("to").value).toISOString() });
  });
}

export function showControls(asked, rankings, ranking, view) {
  const timed = ranking?.window !== null;
  const from = asked.get("from") ?? "";
  const preset = !asked.has("to") && [...byId("range").options].some((option) => option.value === from);
  setOptions("ranking", rankings.map(({ name }) => [name, name]), ranking?.name ?? asked.get("ranking"));
  // The API takes only whole panes.
  const baselines = BASELINES.filter(([, , hours]) => (hours * HOUR_MS) % (ranking?.window?.pane_ms ?? 1) === 0);
  setOptions("baseline", baselines.map(([value, label]) => [value, label]), asked.get("baseline") ?? "");
  const rows = ROWS.filter((k) => k !== String(ranking?.k)).map((k) => [k, k]);
  setOptions("k", [["", String(ranking?.k ?? "")], ...rows].sort((a, b) => a[1] - b[1]), asked.get("k") ?? "");
  setText(byId("range").options[0], view === "movers" ? "Newest full window" : "Newest window");
  setValue("range", preset ? from : "custom");
  for (const each of ["top", "movers"]) {
    byId(`view-${each}`).href = link({ view: each === "top" ? "" : each });
    byId(`view-${each}`).ariaCurrent = each === view;
  }
  byId("group").parentElement.hidden = !ranking?.group_by.length;
  byId("range").parentElement.hidden = byId("views").hidden = !timed;
  byId("baseline").parentElement.hidden = view !== "movers";
  byId("custom").hidden = preset || !timed;
  byId("controls").hidden = false;
}

/** For a new question: the fields keep what they show, but take its answer's range unless they are typed in again. */
export function releaseCustomRange() {
  for (const id of ["from", "to"]) byId(id).defaultValue = byId(id).value;
  byId("custom").reset();
}

/** Once for each question. A default value overwrites nothing that was typed while the answer was on its way. */
export function showCustomRange({ start, end }) {
  const local = (date) => new Date(date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
  byId("from").defaultValue = start ? local(new Date(start)) : "";
  byId("to").defaultValue = end ? local(new Date(end)) : "";
}

export function showGroups(groups) {
  const option = (fields) => [
    String(new URLSearchParams(fields.map(([name, value]) => [`group.${name}`, JSON.stringify(value)]))),
    fields.map(([name, value]) => (name === "$overflow" ? "Beyond max_groups" : `${name} = ${itemText(value)}`)).join(", "),
  ];
  const chosen = option(groupOf(current()).map(([name, text]) => [name.slice("group.".length), parseTyped(text)]));
  const options = new Map([...groups.map(({ group }) => option(Object.entries(group))), chosen]);
  options.delete("");
  const sorted = [...options].sort((a, b) => a[1].localeCompare(b[1], undefined, { numeric: true }));
  setOptions("group", [["", "All groups"], ...sorted], chosen[0]);
}

/** Options are pairs of value and label. A list that someone is choosing from is left alone. */
function setOptions(id, options, value) {
  const select = byId(id);
  const wanted = options.some(([each]) => each === value) ? options : [...options, [value, itemText(parseTyped(value))]];
  const present = [...select.options].map((option) => [option.value, option.textContent]);
  const inUse = select === document.activeElement && present.some(([each]) => each === value);
  if (!inUse && JSON.stringify(present) !== JSON.stringify(wanted)) {
    select.replaceChildren(...wanted.map(([each, label]) => new Option(label, each)));
  }
  setValue(id, value);
}

function setValue(id, value) {
  if (byId(id).value !== value) byId(id).value = value;
}
