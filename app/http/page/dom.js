// Changes to the document that leave focus and selection where they are. All text goes in as text.

import { itemText } from "./text.js";

export const byId = (id) => document.getElementById(id);

export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** `texts` is by selector. */
export function setTexts(parent, texts) {
  for (const [selector, text] of Object.entries(texts)) setText(parent.querySelector(selector), text);
}

export function setItem(element, item) {
  const text = itemText(item);
  setText(element, text);
  element.classList.toggle("json", text !== item);
}

export function setBar(element, lower, upper, full) {
  const length = (value) => `${full > 0 ? Math.min(100, Math.max(0, (100 * value) / full)) : 0}%`;
  element.style.setProperty("--lower", length(lower));
  element.style.setProperty("--upper", length(upper));
}

/** One child for each entry. A key keeps its element, and the one with the focus is never moved: that would blur it. */
export function setRows(parent, templateId, entries, keyOf, fill) {
  const old = new Map([...parent.children].map((row) => [row.dataset.key, row]));
  const focused = [...old.values()].find((row) => row.contains(document.activeElement));
  const rows = entries.map((entry, index) => {
    const key = keyOf(entry);
    const row = old.get(key) ?? byId(templateId).content.firstElementChild.cloneNode(true);
    old.delete(key);
    row.dataset.key = key;
    fill(row, entry, index);
    return row;
  });
  if (old.has(focused?.dataset.key)) parent.closest("[tabindex]").focus({ preventScroll: true });
  for (const row of old.values()) row.remove();
  let next = parent.firstElementChild;
  for (const row of rows) {
    if (row === next || row === focused) next = row.nextElementSibling;
    else parent.insertBefore(row, next);
  }
}

/** Rows that stand for items. Each row's key is its item as JSON. */
export function setItemRows(parent, templateId, entries, fill) {
  setRows(parent, templateId, entries, (entry) => JSON.stringify(entry.item), (row, entry, index) => {
    setItem(row.querySelector(".item"), entry.item);
    row.querySelector("button").ariaLabel = `History of ${itemText(entry.item).slice(0, 200)}`;
    fill(row, entry, index);
  });
}

export const hasSelection = () => !getSelection().isCollapsed && getSelection().containsNode(byId("results"), true);
