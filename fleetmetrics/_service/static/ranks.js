// The table of ranks.

import { byId, element, number } from "./dom.js";
import { get } from "./view.js";

const table = document.querySelector("#ranks table");
const delay = (seconds) => (seconds === null ? "–" : seconds < 1 ? `${Math.round(1000 * seconds)}\u00a0ms` : `${seconds.toFixed(1)}\u00a0s`);
const bar = (className, share, text) => element("td", { className, style: `--share: ${100 * share || 0}%` }, text);

function note({ rows, total, entries, culprit }) {
  if (!total) return "Only fleet.record notes the ranks.";
  if (total === 1) return "This run has one rank.";
  const shown = rows.length < total ? ` ${rows.length} of ${number(total)} ranks are shown.` : "";
  if (culprit === null) return `No one rank is usually last, in ${entries} recent entries.${shown}`;
  return `Rank ${culprit} keeps the others waiting, by ${delay(rows[0].lateness)}.${shown}`;
}

export async function showRanks(run) {
  const answer = await get("view/ranks", { run });
  const mostRows = Math.max(...answer.rows.map((rank) => rank.rows));
  const latest = Math.max(0.05, ...answer.rows.map((rank) => rank.lateness));
  byId("rank-run").textContent = run;
  byId("rank-note").textContent = note(answer);
  byId("rank-note").classList.toggle("alarm", Number.isInteger(answer.culprit));
  table.hidden = !answer.total;
  table.tBodies[0].replaceChildren(
    ...answer.rows.map(({ rank, rows, lateness, came_last }) =>
      element(
        "tr",
        { className: rank === answer.culprit ? "culprit" : "" },
        element("td", {}, String(rank)),
        bar("bar", rows / mostRows, number(rows)),
        bar("bar late", lateness / latest, delay(lateness)),
        element("td", {}, `${Math.round(100 * came_last)}%`),
      ),
    ),
  );
}
