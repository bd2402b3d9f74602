// The table of runs.

import { isInTrouble } from "./attention.js";
import { element, find, setOptions, swatch, typed } from "./dom.js";
import { drawTable } from "./table.js";
import { runTicks } from "./ticks.js";
import { bind, setView, view } from "./view.js";
import { direction, duration, number } from "./words.js";

const MOST_TICKED_UNASKED = 8;
const collator = new Intl.Collator("en", { numeric: true });
let [known, leading] = [null, null];

// The newest runs are ticked at first, and one that appears is ticked while there is room.
function tickNew(runs) {
  const isFirstLook = known === null;
  const fresh = runs.filter((run) => !known?.has(run.name)).sort((a, b) => b.time - a.time);
  const gone = [...(known ?? [])].filter((name) => runTicks.all().includes(name) && !runs.some((run) => run.name === name));
  known = new Set(runs.map((run) => run.name));
  if (gone.length) runTicks.set(gone, false);
  const room = MOST_TICKED_UNASKED - runTicks.all().length;
  if (fresh.length && room > 0 && !(isFirstLook && runTicks.isSet())) runTicks.set(fresh.slice(0, room).map((run) => run.name), true);
}

// Nested settings get names such as "optimizer.lr".
const flattened = (config, prefix = "") =>
  Object.entries(config).flatMap(([name, value]) => (value?.constructor === Object ? flattened(value, `${prefix}${name}.`) : [[prefix + name, value]]));

function asText(value) {
  if (typeof value === "number" && !Number.isInteger(value)) return String(+value.toPrecision(6));
  return typeof value === "string" ? value : (JSON.stringify(value) ?? "");
}

// A word such as lr=0.01 must be a whole setting, so that it does not find 0.015. It finds 1e-2 too.
function isSetting(word, name, value) {
  const [, wantedName, wanted] = word.match(/^(.*?)=(.+)/) ?? [];
  const text = asText(value).toLowerCase();
  if (!wanted) return `${name}=${text}`.includes(word);
  return (name === wantedName || name.endsWith(`.${wantedName}`)) && (text === wanted || +wanted === value);
}

// Every word must be found, and may be a glob of a part of the name.
function isFound(run, words) {
  const glob = (word) => new RegExp(word.replace(/[.+^${}()|[\]\\]/g, "\\$&").replace(/\*+/g, ".*").replaceAll("?", "."), "i");
  const isPart = (word) => [run.name, run.state].some((text) => glob(word).test(text));
  return words.every((word) => isPart(word) || [...run.settings].some(([name, value]) => isSetting(word, name.toLowerCase(), value)));
}

function figureColumns({ name, better }) {
  const remove = element("button", { className: "remove", title: `Remove ${name}` }, "✕");
  remove.onclick = () => {
    const others = [...document.querySelectorAll("#runs th[data-key^='last:']")].map((cell) => cell.dataset.key.slice(5)).filter((each) => each !== name);
    setView({ column: others.length ? others : "" });
  };
  const column = (part, label) => {
    const valueOf = (run) => run.figures[name]?.[part] ?? null;
    const distance = (run) => (valueOf(run) === null ? null : Math.abs(valueOf(run) - better));
    const first = better === "higher" || better === null ? "descending" : "ascending";
    return { key: `${part}:${name}`, label, title: direction(better), className: `number ${part}`, first, by: typeof better === "number" ? distance : valueOf, valueOf };
  };
  const [last, best] = [column("last", typed(name)), column("best", "best")];
  last.cell = (run) => number(last.valueOf(run));
  best.cell = (run) => element("span", { title: best.valueOf(run) === null ? "" : `At step ${number(run.figures[name].best_step)}` }, number(best.valueOf(run)));
  return [{ ...last, extra: [remove] }, ...(better === null ? [] : [best])];
}

function settingColumns(runs) {
  const names = [...new Set(runs.flatMap((run) => [...run.settings.keys()]))];
  const set = runs.filter((run) => run.settings.size);
  const differing = names.filter((name) => set.length === 1 || new Set(set.map((run) => JSON.stringify(run.settings.get(name)))).size > 1);
  const shared = names.length - differing.length;
  Object.assign(find("#all-settings"), { hidden: !shared, textContent: `${view.has("shared") ? "Hide" : "Show"} shared settings (${shared})` });
  return (view.has("shared") ? names : differing).map((name) => ({
    key: `config:${name}`,
    label: typed(name),
    className: "setting",
    first: "ascending",
    by: (run) => run.settings.get(name) ?? null,
    cell: (run) => (run.settings.has(name) ? typed(asText(run.settings.get(name))) : ""),
  }));
}

function state(run) {
  const className = `badge state ${isInTrouble(run) ? "bad" : run.state}`;
  const badge = element("span", { className, title: [run.error, ...run.problems].filter(Boolean).join("\n") }, run.state);
  return run.findings ? [badge, element("span", { className: "flag", title: "Figures and slices that need attention" }, `▲ ${run.findings}`)] : badge;
}

// A run without the value comes last in either order.
function sorted(runs, columns, sort) {
  const { by } = columns.find((column) => column.key === sort.replace(/^-/, "")) ?? columns[1];
  const compare = (a, b) => (typeof a === "number" && typeof b === "number" ? a - b : collator.compare(asText(a), asText(b)));
  const sign = sort.startsWith("-") ? -1 : 1;
  return runs.toSorted((a, b) => (by(a) === null) - (by(b) === null) || sign * compare(by(a), by(b)));
}

export function showRuns({ runs, choices, figures }) {
  tickNew(runs);
  for (const run of runs) run.settings = new Map(flattened(run.config));
  const chosen = figures.map((figure) => figure.name);
  const columns = [
    { key: "tick", ticked: (run) => runTicks.colourOf(run.name) !== null },
    { key: "name", label: "run", first: "ascending", by: (run) => run.name, cell: (run) => [swatch(runTicks.colourOf(run.name)), typed(run.name)] },
    { key: "state", label: "state", first: "ascending", by: (run) => run.state, cell: state },
    ...figures.flatMap(figureColumns),
    ...settingColumns(runs),
    { key: "step", label: "step", className: "number", first: "descending", by: (run) => run.step, cell: (run) => number(run.step) },
    { key: "age", label: "last entry", className: "number", first: "ascending", by: (run) => run.age, cell: (run) => (run.age === null ? "–" : `${duration(run.age)} ago`) },
  ];
  // Without a choice the charted runs lead, and rows do not move under the pointer as others are ticked.
  const sort = view.get("order") ?? "";
  leading ??= new Set(runTicks.all());
  const words = (view.get("search") ?? "").toLowerCase().split(" ").filter(Boolean);
  const rows = sorted(runs.filter((run) => isFound(run, words)), columns, sort);
  if (!sort) rows.sort((a, b) => leading.has(b.name) - leading.has(a.name));
  const onTick = (some, isTicked) => runTicks.set(some.map((run) => run.name), isTicked);
  drawTable(find("#runs table"), { columns, rows, keyOf: (run) => run.name, sort, onSort: (order) => setView({ order }), onTick });
  const charted = runs.filter(columns[0].ticked).length;
  find("#runs .count").textContent = `${rows.length < runs.length ? `${rows.length} of ` : ""}${runs.length}, with ${charted} charted`;
  const adder = find("#add-column");
  setOptions(adder, ["", ...choices.filter((name) => !chosen.includes(name))], "", "Add a figure");
  adder.onchange = () => setView({ column: [...chosen, adder.value] });
}

bind(find("#search"), "search");
addEventListener("view", () => (find("#search").value = view.get("search") ?? ""));
find("#all-settings").onclick = () => setView({ shared: view.has("shared") ? null : 1 });
