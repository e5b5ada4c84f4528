// JSON in which no integer is rounded.

/** An integer beyond 2^53 still computes as a number, and JSON.stringify gives back all its digits. */
export function parseJson(text) {
  return JSON.parse(text, (_, value, context) => {
    if (!Number.isInteger(value) || Number.isSafeInteger(value)) return value;
    if (!JSON.rawJSON) throw new RangeError("This browser would round the 64-bit numbers in the answer. Use a newer one.");
    return Object.assign(new Number(value), { toJSON: () => JSON.rawJSON(context.source) });
  });
}

/** What someone typed, as the API first reads it: JSON if it is that, else text. */
export function parseTyped(text) {
  try {
    return parseJson(text);
  } catch {
    return text;
  }
}
