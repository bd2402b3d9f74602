// A chart for each figure, with a line and an error band for each run.

import { byId, element, keepChildren, number, showMore } from "./dom.js";
import { colourOf } from "./runs.js";
import { bindSearch, get, setView, view, zoom } from "./view.js";

// It loads while the server reads the runs.
const library = new Promise((onload, fail) => {
  document.head.append(element("script", { src: "plotly.js", onload, onerror: () => fail(new Error("no chart library")) }));
});
const CONFIG = { displayModeBar: false, doubleClick: false, showTips: false, responsive: true };
const columns = () => getComputedStyle(byId("charts")).gridTemplateColumns.split(" ").length;
const most = () => Number(view.get("charts")) || 2 * Math.max(columns(), 2);

// Plotly reads tags and entities in a name.
const asText = (name) => name.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

// One closed shape for each stretch that has both bounds.
function band({ run, steps, low, high }) {
  const [x, y] = [[], []];
  let stretch = [];
  for (let place = 0; place <= steps.length; place++) {
    if (place < steps.length && low[place] !== null && high[place] !== null) {
      stretch.push(place);
    } else if (stretch.length) {
      const back = stretch.toReversed();
      x.push(...[...stretch, ...back].map((each) => steps[each]), null);
      y.push(...stretch.map((each) => low[each]), ...back.map((each) => high[each]), null);
      stretch = [];
    }
  }
  return { x, y, mode: "none", fill: "toself", fillcolor: `${colourOf(run)}30`, hoverinfo: "skip" };
}

function curve({ run, steps, values, low, high }) {
  const isAlone = (place) => (values[place - 1] ?? null) === null && (values[place + 1] ?? null) === null;
  const sizes = values.map((value, place) => (value !== null && (values.length < 20 || isAlone(place)) ? 5 : 0));
  return {
    x: steps,
    y: values,
    name: asText(run),
    text: values.map((value, at) => number(value, 6) + (low ? ` (${number(low[at])} to ${number(high[at])})` : "")),
    hovertemplate: "%{text}",
    mode: sizes.some(Boolean) ? "lines+markers" : "lines",
    marker: { size: sizes, opacity: 1, line: { width: 0 } },
    line: { color: colourOf(run), width: 1.6 },
  };
}

function layout() {
  const colour = (name) => getComputedStyle(document.body).getPropertyValue(name);
  const axis = { gridcolor: colour("--line"), zeroline: false, nticks: 6 };
  const { from, to } = zoom();
  return {
    margin: { l: 48, r: 20, t: 8, b: 26, pad: 4 },
    font: { family: "system-ui, sans-serif", size: 11, color: colour("--quiet") },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    showlegend: false,
    hovermode: "x unified",
    hoverlabel: { bgcolor: colour("--card"), bordercolor: colour("--line"), font: { color: colour("--ink") } },
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    xaxis: { ...axis, showgrid: false, hoverformat: ",d", spikethickness: 1, ...(from && to && { range: [+from, +to] }) },
    yaxis: { ...axis, fixedrange: true, automargin: true },
  };
}

function card(name) {
  const unpin = element("button", {}, "remove");
  unpin.addEventListener("click", () => setView({ pin: view.getAll("pin").filter((other) => other !== name) }));
  const parts = [element("span", { className: "name" }, name), element("span", { className: "latest" }), unpin];
  return element("figure", {}, element("figcaption", {}, ...parts), element("div", { className: "plot" }));
}

function listen(plot) {
  plot.on("plotly_relayout", ({ "xaxis.range[0]": from, "xaxis.range[1]": to }) => {
    if (from !== undefined && to !== undefined) setView({ from: Math.floor(from), to: Math.ceil(to) });
  });
  plot.on("plotly_doubleclick", () => setView({ from: null, to: null }));
}

async function draw(figure, { name, lines }) {
  const [caption, plot] = figure.children;
  const [, latest, unpin] = caption.children;
  const isPinned = view.getAll("pin").includes(name);
  figure.classList.toggle("pinned", isPinned);
  unpin.hidden = !isPinned;
  latest.replaceChildren(
    ...lines.map(({ run, values }) => element("span", { title: run, style: `--colour: ${colourOf(run)}` }, number(values.at(-1)))),
  );
  const isNew = !plot.on;
  await Plotly.react(plot, [...lines.filter((line) => line.low).map(band), ...lines.map(curve)], layout(), CONFIG);
  if (isNew) listen(plot);
}

function emptyNote(runs) {
  if (!runs.length) return "Choose a run.";
  if (runs.some((run) => run.entries)) return "No figure matches the filter.";
  return "Nothing is recorded yet. Figures appear here as soon as the job calls fleet.record.";
}

export async function showCharts(runs) {
  const query = { run: runs.map((run) => run.name), filter: view.get("filter"), pin: view.getAll("pin") };
  const { charts, total } = await get("view/charts", { ...query, most: most(), ...zoom() });
  await library;
  const { from, to } = zoom();
  Object.assign(byId("unzoom"), { hidden: !(from && to), textContent: `Steps ${number(+from)} to ${number(+to)} ✕` });
  Object.assign(byId("no-charts"), { hidden: charts.length > 0, textContent: emptyNote(runs) });
  showMore(byId("more-charts"), charts.length, total, "figures");
  const names = charts.map((chart) => chart.name);
  const figures = keepChildren(byId("charts"), names, card, (figure) => Plotly.purge(figure.lastChild));
  for (const [place, figure] of figures.entries()) {
    figure.waiting = charts[place];
    nearScreen.observe(figure);
    if (isNearScreen(figure)) await drawWaiting(figure);
  }
}

// A chart out of sight is drawn when it is scrolled to.
function isNearScreen(figure) {
  const { top, bottom } = figure.getBoundingClientRect();
  return bottom > -200 && top < innerHeight + 200;
}

async function drawWaiting(figure) {
  const chart = figure.waiting;
  figure.waiting = null;
  if (chart) await draw(figure, chart);
}

const nearScreen = new IntersectionObserver(
  (changes) => changes.forEach(({ target, isIntersecting }) => isIntersecting && drawWaiting(target)),
  { rootMargin: "200px" },
);

// A redraw would end a drag that is choosing a range.
export const isDragging = () => document.querySelector(".dragcover") !== null;

bindSearch(byId("filter"), "filter");
byId("unzoom").addEventListener("click", () => setView({ from: null, to: null }));
byId("more-charts").addEventListener("click", () => setView({ charts: most() + 24 }));
