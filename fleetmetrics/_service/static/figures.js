// The small charts, the chart at full size, and the controls that they share.

import { drawChart } from "./chart.js";
import { element, find, keepChildren, showMore } from "./dom.js";
import { colourAt, runTicks, sliceTicks } from "./ticks.js";
import { axis, bind, get, setView, view } from "./view.js";
import { elapsed, number } from "./words.js";

const [grid, dialog, controls] = ["#charts", "#large", "#controls"].map(find);
const columns = () => getComputedStyle(grid).gridTemplateColumns.split(" ").length;
const most = () => Number(view.get("charts")) || 2 * Math.max(columns(), 2);

// With no `run`, the chart is of the ticked runs.
export const openLarge = (names, run = null) => setView({ open: names, of: run });

// A chart is of one run's slices, or of one figure in several runs.
export function dressed(lines, runs, isOfSlices = false) {
  return lines.map((line) => {
    const finding = runs.find((run) => run.name === line.run)?.attention.find((each) => each.metric === line.metric && each.slice === line.slice);
    const ofSlice = line.slice === null ? "#8a929c" : (sliceTicks.colourOf(line.slice) ?? colourAt(0));
    const colour = isOfSlices ? ofSlice : runTicks.colourOf(line.run);
    return { ...line, label: isOfSlices ? (line.slice ?? "all rows") : line.run, colour, since: finding?.since };
  });
}

function emptyNote(runs) {
  if (!runs.length) return "Tick a run to chart it.";
  if (runs.some((run) => run.entries)) return "No figure matches the filter.";
  return "Nothing is recorded yet. Figures appear here as soon as the job calls fleet.record.";
}

export async function showCharts(runs) {
  const run = runs.map((each) => each.name);
  const { names, lines, total } = await get("view/charts", { run, filter: view.get("filter"), most: most(), ...axis() });
  const { x, from, to } = axis();
  const range = x === "time" ? `${elapsed(+from)} to ${elapsed(+to)}` : `Steps ${number(+from)} to ${number(+to)}`;
  Object.assign(find("#unzoom"), { hidden: !(from && to), textContent: `${range} ✕` });
  Object.assign(find("#figures .empty"), { hidden: names.length > 0, textContent: emptyNote(runs) });
  showMore(find("#figures .more"), names.length, total, "figures");
  keepChildren(grid, names, () => element("figure")).forEach((figure, place) => {
    const name = names[place];
    // Where findings began is marked only at full size, where the marks do not crowd the lines.
    const own = dressed(lines.filter((line) => line.name === name), []);
    drawChart(figure, { title: name, lines: own, query: { run, name }, onOpen: () => openLarge(name) });
  });
}

export async function showLarge(runs) {
  const query = { run: view.get("of") ?? runTicks.all(), name: view.getAll("open") };
  const lines = query.name.length ? await get("view/chart", { ...query, ...axis() }) : [];
  if (!view.has("open")) return;
  if (!dialog.open) {
    dialog.firstElementChild.prepend(controls);
    dialog.showModal();
  }
  const what = query.name.length > 1 && lines.length ? [lines[0].metric, lines[0].figure].filter(Boolean).join("/") : query.name[0];
  drawChart(find("#large figure"), { title: view.has("of") ? `${what} in ${view.get("of")}` : what, lines: dressed(lines, runs, view.has("of")), query });
}

dialog.onclose = () => {
  find("#filter").before(controls);
  openLarge(null);
};
dialog.onpointerdown = ({ target }) => target === dialog && dialog.close();
find("#close").onclick = () => dialog.close();
find("#smooth").append(...[3, 5, 10, 20, 50, 100, 500].map((value) => element("option", { value }, `Mean of last ${value}`)));
bind(find("#filter"), "filter");
bind(find("#x"), "x", { from: null, to: null });
bind(find("#smooth"), "smooth");
bind(find("#log"), "log");
find("#unzoom").onclick = () => setView({ from: null, to: null });
find("#figures .more").onclick = () => setView({ charts: most() + 24 });
