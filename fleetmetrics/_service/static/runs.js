// The list of runs, which is also the charts' legend.

import { byId, duration, element, keepChildren, number } from "./dom.js";
import { setView, view } from "./view.js";

const COLOURS = ["#1f77d0", "#e06c00", "#0f9d76", "#c45c9e", "#8a6fe0", "#b39400", "#38aed6", "#8a8f98"];
let all = [];

export const colourOf = (name) => COLOURS[Math.max(all.findIndex((run) => run.name === name), 0) % COLOURS.length];

// Those in the address, or else the most recent ones.
export function chosenRuns() {
  const recent = all.toSorted((a, b) => (b.time ?? 0) - (a.time ?? 0));
  const names = view.has("run") ? view.getAll("run") : recent.slice(0, COLOURS.length).map((run) => run.name);
  return all.filter((run) => names.includes(run.name));
}

function item(name) {
  const box = element("input", { type: "checkbox" });
  box.addEventListener("change", () => {
    const others = chosenRuns().map((run) => run.name).filter((other) => other !== name);
    const names = box.checked ? [...others, name] : others;
    setView({ run: names.length ? names : "" });
  });
  const parts = ["name", "state", "progress", "problem"].map((className) => element("span", { className }));
  parts[0].textContent = name;
  return element("li", {}, element("label", {}, box, ...parts));
}

function progress(run) {
  if (run.step === null) return run.state === "waiting" ? "nothing recorded yet" : "";
  return `step ${number(run.step)} · ${duration(run.age)} ago`;
}

export function showRuns(runs) {
  all = runs;
  const chosen = chosenRuns();
  keepChildren(byId("runs"), runs.map((run) => run.name), item).forEach((row, place) => {
    const run = runs[place];
    const [box, , state, steps, problem] = row.firstChild.children;
    row.className = run.state;
    box.checked = chosen.includes(run);
    box.style.accentColor = colourOf(run.name);
    state.textContent = run.state;
    steps.textContent = progress(run);
    const more = run.problems.length > 2 ? `And ${run.problems.length - 2} more.` : "";
    problem.textContent = [run.error, ...run.problems.slice(0, 2), more].filter(Boolean).join(" ");
  });
  const stalled = runs.filter((run) => run.state === "stalled").length;
  document.title = stalled ? `${stalled} stalled · fleetmetrics` : "fleetmetrics";
}
