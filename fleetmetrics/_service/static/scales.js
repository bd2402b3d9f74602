// Maps values to pixels, and chooses round values to label.

const TIME_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400];

export function extent(lists) {
  let [low, high] = [Infinity, -Infinity];
  for (const list of lists) {
    for (const value of list) if (value !== null) [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  return [low, high];
}

function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return [1, 2, 5, 10].map((each) => each * power).find((step) => step >= least);
}

function multiples(low, high, step) {
  const first = Math.ceil(low / step);
  const length = Math.min(Math.floor(high / step) - first + 1, 50);
  return Array.from({ length }, (_, place) => +((first + place) * step).toPrecision(15));
}

function logLabels(low, high, most) {
  if (high / low < 10) return multiples(low, high, roundStep((high - low) / most));
  const [first, last] = [Math.log10(low), Math.log10(high)];
  const powers = multiples(Math.floor(first), last, Math.ceil((last - first) / most));
  const factors = 3 * (last - first) <= most + 1 ? [1, 2, 5] : [1];
  return powers.flatMap((power) => factors.map((each) => Number(`${each}e${power}`))).filter((each) => each >= low && each <= high);
}

// `kind` is "linear", "log", "step" or "time". `margin` is a share of the range that is left free at both ends.
export function scale(kind, [low, high], [start, end], margin = 0) {
  const [inward, outward] = kind === "log" ? [Math.log10, (value) => 10 ** value] : [Number, Number];
  let [first, last] = [inward(low), inward(high)];
  const isFlat = last - first <= 1e-12 * Math.abs(last);
  const room = isFlat ? (kind === "step" ? 1 : Math.abs(last) / 20 || 1) : margin * (last - first);
  [first, last] = [first - room, last + room];
  const place = (value) => start + ((inward(value) - first) / (last - first)) * (end - start);
  place.invert = (pixel) => outward(first + ((pixel - start) / (end - start)) * (last - first));
  place.labels = (most) => {
    const least = (last - first) / most;
    if (kind === "log") return logLabels(outward(first), outward(last), most);
    const onClock = kind === "time" && least > 1 && (TIME_STEPS.find((step) => step >= least) ?? 86400 * roundStep(least / 86400));
    return multiples(first, last, onClock || Math.max(roundStep(least), kind === "step" ? 1 : 0));
  };
  return place;
}
