// The table of ranks.

import { find } from "./dom.js";
import { bar, drawTable } from "./table.js";
import { get } from "./view.js";
import { number } from "./words.js";

const delay = (seconds) => (seconds === null ? "–" : seconds < 1 ? `${Math.round(1000 * seconds)}\u00a0ms` : `${seconds.toFixed(1)}\u00a0s`);

function note({ rows, total, entries, culprit }) {
  if (!total) return "Only fleet.record notes the ranks.";
  if (total === 1) return "This run has one rank.";
  const shown = rows.length < total ? ` ${rows.length} of ${number(total)} ranks are shown.` : "";
  if (culprit !== null) return `Rank ${culprit} keeps the others waiting, by ${delay(rows[0].lateness)}.${shown}`;
  return (
    `This page cannot tell whether a rank is slow. In ${entries} recent entries none was usually last to fleet.record, but a ` +
    `collective of the job's own, such as an all-reduce of gradients, lines the ranks up. To find out, record just before it.${shown}`
  );
}

export async function showRanks(run) {
  const answer = await get("view/ranks", { run: run.name });
  const { rows, culprit } = answer;
  const mostRows = Math.max(...rows.map((rank) => rank.rows));
  const latest = Math.max(0.05, ...rows.map((rank) => rank.lateness));
  find("#ranks .count").textContent = run.name;
  find("#ranks .note").textContent = note(answer);
  find("#ranks .note").classList.toggle("alarm", Number.isInteger(culprit));
  find("#ranks table").hidden = answer.total < 2;
  drawTable(find("#ranks table"), {
    columns: [
      { key: "rank", label: "rank", cell: (rank) => String(rank.rank) },
      { key: "rows", label: "rows", title: "In the newest entry", cell: (rank) => bar(rank.rows / mostRows, number(rank.rows)) },
      { key: "late", label: "late by", title: "How long after the first rank it records, on average", cell: (rank) => bar(rank.lateness / latest, delay(rank.lateness)) },
      { key: "last", label: "came last", title: "The share of recent entries in which it came last, by 10 ms or more", className: "number", cell: (rank) => `${Math.round(100 * rank.came_last)}%` },
    ],
    rows,
    keyOf: (rank) => rank.rank,
    classOf: (rank) => (rank.rank === culprit ? "culprit" : ""),
  });
}
