// Numbers, times and findings in words.

export function number(value, digits = 4) {
  if (value === null || value === undefined) return "–";
  const size = Math.abs(value);
  if (size >= 1e15 || (size > 0 && size < 1e-4)) return value.toExponential(digits - 2);
  return Number.isInteger(value) || size >= 10 ** digits ? Math.round(value).toLocaleString("en") : value.toPrecision(digits);
}

export const counted = (count, thing) => `${number(count)} ${thing}${count === 1 ? "" : "s"}`;

export function duration(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.floor(seconds / size)}\u00a0${unit}`;
}

// As a stopwatch shows it.
export function elapsed(seconds) {
  if (seconds < 60) return `${+seconds.toFixed(2)}\u00a0s`;
  const whole = Math.round(seconds);
  const two = (value) => String(Math.floor(value) % 60).padStart(2, "0");
  return `${Math.floor(whole / 3600)}:${two(whole / 60)}:${two(whole)}`;
}

export function direction(better) {
  if (better === null) return "";
  return typeof better === "number" ? `${better} is best` : `${better} is better`;
}

export function happened({ kind, figure, since, was, now, is_derived }) {
  const when = `since step ${number(since)}`;
  if (kind === "no_rows") return `no rows ${when}${was === null ? "" : `, after about ${number(was)} an entry`}`;
  if (kind === "nan") return `${figure} has been NaN ${when}, after ${number(was, 3)}`;
  const rows = is_derived ? " on new rows" : "";
  return `${figure} ${now < was ? "fell" : "rose"} from ${number(was, 3)} to ${number(now, 3)}${rows}, ${when}`;
}
