// Asks for the runs twice a second, and redraws the charts when a run that they show, or the view, has changed.

import { showAttention } from "./attention.js";
import { find, setOptions } from "./dom.js";
import { showCharts, showLarge } from "./figures.js";
import { showRanks } from "./ranks.js";
import { showRuns } from "./runs.js";
import { showSlices } from "./slices.js";
import { runTicks } from "./ticks.js";
import { addressOf, get, setView, view } from "./view.js";

const PAUSE_MS = 500;
let drawn = null;

// The run whose slices and ranks are shown: at first the newest that needs attention, or else the newest.
function focusAmong(runs) {
  const recorded = runs.filter((run) => run.entries);
  const urgency = (run) => 2 * (run.state === "live") + (run.findings > 0);
  const focus = recorded.find((run) => run.name === view.get("focus")) ?? recorded.toSorted((a, b) => urgency(b) - urgency(a) || b.time - a.time)[0];
  if (focus && !view.has("focus")) setView({ focus: focus.name });
  find("#slices").hidden = find("#ranks").hidden = !focus;
  find("#focus").hidden = recorded.length < 2;
  setOptions(find("#focus"), recorded.map((run) => run.name), focus?.name);
  return focus;
}

async function refresh() {
  const answer = await get("view/runs", { column: view.getAll("column") });
  const { runs } = answer;
  showAttention(runs);
  showRuns(answer);
  if (document.hidden && drawn) return; // A tab that is out of sight keeps only its title up to date.
  const [focus, ticked] = [focusAmong(runs), runTicks.all()];
  const charted = runs.filter((run) => ticked.includes(run.name));
  const shown = [...charted, focus, runs.find((run) => run.name === view.get("of"))];
  const state = JSON.stringify([`${view}`, innerWidth, shown.map((run) => [run?.name, run?.entries, run?.time])]);
  if (state === drawn) return;
  await Promise.all([showLarge(runs), showCharts(charted), ...(focus ? [showSlices(focus), showRanks(focus)] : [])]);
  drawn = state;
}

find("#focus").onchange = ({ target }) => setView({ focus: target.value });
for (const link of document.querySelectorAll("nav a")) link.href = addressOf(link.getAttribute("href"));

let wake = () => {};
addEventListener("view", () => wake());
document.addEventListener("visibilitychange", () => wake());

for (;;) {
  const woken = new Promise((resolve) => (wake = resolve));
  try {
    await refresh();
    find("#trouble").hidden = true;
  } catch (error) {
    Object.assign(find("#trouble"), { hidden: false, textContent: `This page is out of date. ${error.message}` });
  }
  await Promise.race([woken, new Promise((resolve) => setTimeout(resolve, document.hidden ? 10 * PAUSE_MS : PAUSE_MS))]);
}
