// The table of slices, and the chart of those that are ticked.

import { drawChart, trend } from "./chart.js";
import { element, find, setOptions, showMore, swatch, typed } from "./dom.js";
import { dressed, openLarge } from "./figures.js";
import { drawTable } from "./table.js";
import { colourAt, sliceTicks } from "./ticks.js";
import { axis, bind, get, setView, view } from "./view.js";
import { direction, happened, number } from "./words.js";

const [table, figure] = ["#slices table", "#slices figure"].map(find);
const most = () => Number(view.get("slices")) || 10;
const CHARTED_UNASKED = 3;

function note({ choices, rows, step, better }) {
  if (!choices.length) return "This run has no slices. Wrap a metric in fm.Sliced to see them here.";
  if (!rows.length) return "No slice matches.";
  const order = view.has("sort") ? "" : ` What needs attention comes first, and then the ${better === null ? "largest" : "worst"}.`;
  return `At step ${number(step)}${better === null ? "" : `; ${direction(better)}`}.${order}`;
}

export async function showSlices(run) {
  const query = { run: run.name, figure: view.get("figure"), filter: view.get("slice"), sort: view.get("sort"), key: sliceTicks.all() };
  const answer = await get("view/slices", { ...query, most: most(), ...axis() });
  const { rows, overall, better } = answer;
  // Until one is ticked, the chart follows the top of the table.
  const leading = sliceTicks.isSet() ? [] : rows.slice(0, CHARTED_UNASKED);
  const keys = leading.map((row) => row.slice);
  const colourOf = (key) => sliceTicks.colourOf(key) ?? (keys.includes(key) ? colourAt(keys.indexOf(key)) : null);
  const keepLeading = () => sliceTicks.isSet() || sliceTicks.set(keys, true);
  const name = [...leading.map((row) => row.name), ...(answer.charted ?? []), overall ?? []].flat();
  const lines = name.length ? await get("view/chart", { run: run.name, name, ...axis() }) : [];

  setOptions(find("#slice-figure"), answer.choices, answer.choice);
  find("#slice-figure").hidden = find("#slice-filter").hidden = !answer.choices.length;
  find("#slices .note").textContent = note(answer);
  [table.hidden, figure.hidden] = [!rows.length, !lines.length];
  const about = (row) => [
    element("button", { title: "Chart it at full size" }, swatch(colourOf(row.slice)), typed(row.slice)),
    row.finding ? element("small", { className: "happened" }, happened(row.finding)) : "",
  ];
  drawTable(table, {
    columns: [
      { key: "tick", ticked: (row) => colourOf(row.slice) !== null },
      { key: "slice", label: "slice", first: "ascending", cell: about },
      { key: "rows", label: "rows", className: "number", first: "descending", cell: (row) => number(row.rows ?? (row.finding?.kind === "no_rows" ? 0 : null)) },
      { key: "value", label: "value", className: "number", first: better === "higher" ? "ascending" : "descending", cell: (row) => number(row.value) },
      { key: "trend", label: "trend", className: "number", cell: (row) => trend(row.trend) },
    ],
    rows,
    keyOf: (row) => row.name,
    classOf: (row) => (row.finding ? "worse" : ""),
    sort: view.get("sort"),
    onSort: (sort) => setView({ sort }),
    onTick(some, isTicked) {
      keepLeading();
      sliceTicks.set(some.map((row) => row.slice), isTicked);
    },
  });
  table.tBodies[0].onclick = ({ target }) => target.closest("button") && openLarge([target.closest("tr").key, overall ?? []].flat(), run.name);
  showMore(find("#slices .more"), rows.length, answer.total, "slices");
  if (!lines.length) return;
  const named = dressed(lines, [run], true).map((line) => ({ ...line, colour: colourOf(line.slice) ?? line.colour }));
  const onOpen = () => {
    keepLeading();
    openLarge(name, run.name);
  };
  drawChart(figure, { title: answer.choice, lines: named, query: { run: run.name, name }, onOpen });
}

bind(find("#slice-filter"), "slice");
find("#slice-figure").onchange = ({ target }) => setView({ figure: target.value });
find("#slices .more").onclick = () => setView({ slices: 3 * most() });
