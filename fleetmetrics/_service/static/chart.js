// Draws every chart of the page: its caption, axes, lines, bands and legend, and the small trend in a table.

import { element, setChildren, shape, swatch, typed } from "./dom.js";
import { followPointer } from "./pointer.js";
import { extent, scale } from "./scales.js";
import { addressOf, axis, view } from "./view.js";
import { direction, elapsed, number } from "./words.js";

const [CHARACTER, MOST_BANDS] = [6.8, 4];

// The places of each unbroken stretch. A stretch of one is drawn as a dot.
function stretches(...lists) {
  const found = [[]];
  lists[0].forEach((_, place) => (lists.every((list) => list[place] !== null) ? found.at(-1).push(place) : found.push([])));
  return found.filter((each) => each.length);
}

const through = (places, xs, ys, x, y) => places.map((at) => `${x(xs[at]).toFixed(1)} ${y(ys[at]).toFixed(1)}`).join("L");

const curve = (xs, ys, x, y) => stretches(ys).map((places) => `M${through(places, xs, ys, x, y)}h0`).join("");

function band({ x: xs, low, high, colour }, x, y) {
  const outline = (places) => `M${through(places, xs, low, x, y)}L${through(places.toReversed(), xs, high, x, y)}Z`;
  return shape("path", { class: "band", fill: colour, d: stretches(low, high).map(outline).join("") });
}

function dots({ x: xs, y: ys, colour }, x, y) {
  const places = stretches(ys).filter((each) => each.length === 1 || ys.length <= 20).flat();
  return shape("path", { class: "dots", stroke: colour, d: places.map((at) => `M${through([at], xs, ys, x, y)}h0`).join("") });
}

export function trend(values) {
  const xs = values.map((_, place) => place);
  const [x, y] = [scale("linear", [0, xs.length - 1], [0, 100]), scale("linear", extent([values]), [20, 0])];
  return shape("svg", { class: "trend", viewBox: "0 0 100 20", preserveAspectRatio: "none" }, shape("path", { d: curve(xs, values, x, y) }));
}

function label(value) {
  const size = Math.abs(value);
  if (size >= 1e12 || (size > 0 && size < 1e-4)) return value.toExponential();
  return value.toLocaleString("en", { notation: size >= 1e4 ? "compact" : "standard", maximumSignificantDigits: 9 });
}

// A log scale has no place for a value of 0 or less.
function onScale(line) {
  const positive = (list) => list?.map((value) => (value > 0 ? value : null));
  return view.has("log") ? { ...line, y: positive(line.y), low: positive(line.low), high: positive(line.high) } : line;
}

function drawPlot(plot) {
  const [svg, { clientWidth: width, clientHeight: height }] = [plot.firstChild, plot];
  const lines = plot.lines.map(onScale);
  const range = extent(lines.map((line) => line.y));
  plot.drawn = null;
  if (range[0] > range[1]) {
    const text = view.has("log") ? "No value above 0 in view" : "No value in view";
    return svg.replaceChildren(shape("text", { x: width / 2, y: height / 2, "text-anchor": "middle" }, text));
  }
  const { x: kind, from, to } = axis();
  const y = scale(view.has("log") ? "log" : "linear", range, [height - 24, 8], 0.08);
  const levels = y.labels(Math.max(height / 32, 4));
  const left = 14 + CHARACTER * Math.max(2, ...levels.map((value) => label(value).length));
  const x = scale(kind === "time" ? "time" : "step", from && to ? [+from, +to] : extent(lines.map((line) => line.x)), [left, width - 20]);
  const banded = lines.filter((line) => line.low);
  const onsets = lines.flatMap(({ since, step, x: xs }) => (since >= step[0] && since <= step.at(-1) ? [xs[step.findIndex((each) => each >= since)]] : []));
  svg.replaceChildren(
    ...levels.flatMap((value) => [
      shape("path", { class: "grid", d: `M${left} ${y(value)}H${width - 20}` }),
      shape("text", { class: "y", x: left - 6, y: y(value) + 4, "text-anchor": "end" }, label(value)),
    ]),
    ...x.labels(Math.max(width / 75, 3)).map((value) =>
      shape("text", { class: "x", x: x(value), y: height - 7, "text-anchor": "middle" }, kind === "time" ? elapsed(value) : label(value)),
    ),
    ...onsets.map((value) => shape("path", { class: "onset", d: `M${x(value)} 8V${height - 24}` })),
    // An inner svg clips the bands, which may reach beyond the lines' range.
    shape("svg", { height: height - 24 }, ...(banded.length <= MOST_BANDS ? banded.map((line) => band(line, x, y)) : [])),
    ...lines.map((line) => shape("path", { class: "line", stroke: line.colour, d: curve(line.x, line.y, x, y) })),
    ...lines.map((line) => dots(line, x, y)),
  );
  plot.drawn = { x, y, lines };
}

const resized = new ResizeObserver((changes) => {
  for (const { target } of changes) {
    if (!target.isConnected) resized.unobserve(target);
    else if (target.clientWidth) drawPlot(target);
  }
});

// The best last value first.
function legend(lines, most) {
  const badness = ({ y, better }) => {
    const last = y.at(-1) ?? null;
    if (last === null) return Number.MAX_VALUE;
    return typeof better === "number" ? Math.abs(last - better) : better === "lower" ? last : -last;
  };
  const shown = lines.toSorted((a, b) => badness(a) - badness(b)).slice(0, lines.length > most ? most - 1 : most);
  const items = shown.map((line) => element("li", {}, swatch(line.colour), typed(line.label), element("b", {}, number(line.y.at(-1)))));
  return shown.length < lines.length ? [...items, element("li", { className: "rest" }, `and ${lines.length - shown.length} more`)] : items;
}

// Each of `lines` is what the server gave, with a `label`, a `colour`, and the step `since` which it needs attention.
// `query` asks the server for the same. A click calls `onOpen`, and a chart without one is at full size.
export function drawChart(figure, { title, lines, query, onOpen }) {
  const isNew = !figure.firstChild;
  if (isNew) {
    const plot = element("div", { className: "plot" }, shape("svg", { role: "img" }));
    figure.append(element("figcaption"), plot, element("ul", { className: "legend" }));
    followPointer(plot);
    resized.observe(plot); // That draws it for the first time, too.
  }
  const [caption, plot, names] = figure.children;
  const file = `${title.replace(/[^\p{L}\p{N}]+/gu, "-")}.csv`;
  setChildren(
    caption,
    onOpen ? element("button", { className: "open", onclick: () => plot.onOpen() }, typed(title)) : typed(title),
    element("small", {}, [direction(lines[0]?.better ?? null), onOpen ? "" : lines[0]?.meaning].filter(Boolean).join(" · ")),
    element("a", { href: addressOf("view/chart.csv", { ...query, ...axis() }), download: file, title: "Every entry in view" }, "CSV"),
  );
  setChildren(names, ...legend(lines, onOpen ? 8 : Infinity));
  plot.firstChild.ariaLabel = `A chart of ${title}`;
  Object.assign(plot, { lines, onOpen });
  if (!isNew) drawPlot(plot);
}
