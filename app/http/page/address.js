// What is being asked lives in the URL, under the API's own parameter names. It is in the fragment, which browsers
// don't send, so a long item can't make the page's own address too long for the server.

export const current = () => new URLSearchParams(location.hash.slice(1));

/** The current address with changes. An empty value removes a parameter; `group` is a query string that replaces all `group.*`. */
export function link({ group, ...changes }) {
  const kept = [...current()].filter(([name]) => !(name in changes) && (group === undefined || !isGroup(name)));
  const added = [...new URLSearchParams(group), ...Object.entries(changes).filter(([, value]) => value)];
  return `#${new URLSearchParams([...kept, ...added])}`;
}

export function go(changes) {
  location.hash = link(changes);
}

export const pick = (asked, ...names) => [...asked].filter(([name]) => names.includes(name));

export const groupOf = (asked) => [...asked].filter(([name]) => isGroup(name));

const isGroup = (name) => name.startsWith("group.");
