// Items, numbers and times in words. Nothing that an item holds is invisible, or lets it pass for another item.

const INVISIBLE = /(?! )[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}]/gu;
const LOOKS_LIKE_JSON = /^(null|true|false|-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?|["[].*|)$/s;

const NUMBER = new Intl.NumberFormat(undefined, { maximumSignificantDigits: 21 });
const PERCENT = new Intl.NumberFormat(undefined, { style: "percent", minimumFractionDigits: 1 });
const CLOCK = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
const DATE = { year: "numeric", month: "short", day: "numeric" };
const PERIOD = new Intl.DateTimeFormat(undefined, { ...DATE, ...CLOCK, timeZoneName: "short" });
const TIME_TODAY = new Intl.DateTimeFormat(undefined, CLOCK);
const TIME = new Intl.DateTimeFormat(undefined, { ...DATE, ...CLOCK });

/** Text as it is, unless it could be taken for something else. Then, like every other type, as JSON. */
export function itemText(item) {
  const plain = typeof item === "string" && item === item.trim() && !LOOKS_LIKE_JSON.test(item);
  return plain && printable(item) === item ? item : printable(JSON.stringify(item));
}

export function printable(text) {
  const escape = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return text.replace(INVISIBLE, (letter) => letter.split("").map(escape).join(""));
}

export const numberText = (value) => NUMBER.format(value);

export const changeText = (value) => (value > 0 ? "+" : value < 0 ? "−" : "") + numberText(Math.abs(value));

export function shareText(part, total) {
  const share = total > 0 ? Math.min(1, Math.max(0, part / total)) : 0;
  return share > 1e-9 && share < 0.0005 ? `<${PERCENT.format(0.001)}` : PERCENT.format(share);
}

/** Of two ends that are in words already. */
export const intervalText = (lower, upper) => (lower === upper ? lower : `${lower} to ${upper}`);

export const boundsText = (lower, upper) => intervalText(numberText(lower), numberText(upper));

export const periodText = ({ start, end }) => (start ? PERIOD.formatRange(new Date(start), new Date(end)) : "All time");

export function timeText(time) {
  const date = new Date(time);
  return (date.toDateString() === new Date().toDateString() ? TIME_TODAY : TIME).format(date);
}

export function durationText(ms) {
  const [unit, unitMs] = [["d", 86_400_000], ["h", 3_600_000], ["min", 60_000]].find(([, each]) => ms >= 2 * each) ?? ["s", 1000];
  return `${Math.round(Math.max(0, ms) / unitMs)} ${unit}`;
}
