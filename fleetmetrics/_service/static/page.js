// Asks for the list of runs twice a second, and redraws when a chosen run or the view has changed.

import { isDragging, showCharts } from "./charts.js";
import { byId, setOptions } from "./dom.js";
import { showRanks } from "./ranks.js";
import { chosenRuns, showRuns } from "./runs.js";
import { showSlices } from "./slices.js";
import { get, setView, view } from "./view.js";

const PAUSE_MS = 500;
const dark = matchMedia("(prefers-color-scheme: dark)");
let drawn = null;
let focus = null;

async function showDetails(runs) {
  const names = runs.filter((run) => run.entries).map((run) => run.name);
  const newest = runs.toSorted((a, b) => (b.time ?? 0) - (a.time ?? 0))[0];
  focus = [view.get("focus"), focus, newest?.name].find((name) => names.includes(name));
  byId("details").hidden = focus === undefined;
  byId("focus").hidden = names.length < 2;
  setOptions(byId("focus"), names, focus);
  if (focus !== undefined) await Promise.all([showSlices(focus), showRanks(focus)]);
}

async function refresh() {
  const all = await get("api/runs");
  showRuns(all);
  const runs = chosenRuns();
  const state = JSON.stringify([`${view}`, dark.matches, innerWidth, all.length, runs.map((run) => [run.name, run.entries, run.time])]);
  if (state === drawn || isDragging()) return;
  await Promise.all([showCharts(runs), showDetails(runs)]);
  drawn = state;
}

byId("focus").addEventListener("change", ({ target }) => setView({ focus: target.value }));

let wake = () => {};
addEventListener("view", () => wake());
document.addEventListener("visibilitychange", () => wake());

for (;;) {
  const woken = new Promise((resolve) => (wake = resolve));
  try {
    // A tab that is out of sight keeps only its title up to date.
    await (document.hidden && drawn ? get("api/runs").then(showRuns) : refresh());
    byId("trouble").hidden = true;
  } catch (error) {
    Object.assign(byId("trouble"), { hidden: false, textContent: `This page is out of date: the server is not answering (${error.message}).` });
  }
  await Promise.race([woken, new Promise((resolve) => setTimeout(resolve, document.hidden ? 10 * PAUSE_MS : PAUSE_MS))]);
}
