// The table of slices.

import { byId, element, keepChildren, number, setOptions, showMore } from "./dom.js";
import { bindSearch, get, setView, view, zoom } from "./view.js";

const SVG = "http://www.w3.org/2000/svg";
const table = document.querySelector("#slices table");
const most = () => Number(view.get("slices")) || 10;

function trend(values) {
  const known = values.filter((value) => value !== null);
  const [low, high] = [Math.min(...known), Math.max(...known)];
  const points = values.map((value, place) => {
    if (value === null) return "";
    const at = `${(100 * place) / Math.max(values.length - 1, 1)} ${high > low ? (20 * (high - value)) / (high - low) : 10}`;
    return (values[place - 1] ?? null) === null ? `M${at}h0` : `L${at}`;
  });
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS(SVG, tag));
  path.setAttribute("d", points.join(""));
  svg.setAttribute("class", "trend");
  svg.setAttribute("viewBox", "0 0 100 20");
  svg.setAttribute("preserveAspectRatio", "none");
  svg.append(path);
  return svg;
}

function emptyRow(name) {
  const button = element("button", { title: `Chart ${name}` });
  button.addEventListener("click", () => {
    setView({ pin: [...new Set([name, ...view.getAll("pin")])] });
    scrollTo({ top: 0, behavior: "smooth" });
  });
  return element("tr", {}, element("td", {}, button), ...Array.from({ length: 5 }, () => element("td")));
}

function fill(row, slice, lowerIsBetter) {
  const [key, rows, value, change, fromBest, curve] = row.children;
  key.firstChild.textContent = slice.slice === "" ? '""' : slice.slice;
  rows.textContent = number(slice.rows);
  value.textContent = number(slice.value);
  for (const [cell, difference] of [[change, slice.change], [fromBest, slice.from_best]]) {
    cell.textContent = (difference > 0 ? "+" : "") + number(difference, 3);
  }
  change.className = !slice.change ? "" : slice.change > 0 === lowerIsBetter ? "worse" : "better";
  // A slice that rose and then gave most of that back has not got better.
  const known = slice.trend.filter((each) => each !== null);
  fromBest.className = Math.abs(slice.from_best) > (Math.max(...known) - Math.min(...known)) / 2 ? "worse" : "";
  curve.className = fromBest.className || change.className;
  curve.replaceChildren(trend(slice.trend));
}

function note({ choices, rows, steps, lower_is_better }) {
  if (!choices.length) return "This run has no slices. Wrap a metric in fm.Sliced to see them here.";
  if (!rows.length) return "No slice matches.";
  return `At step ${number(steps[1])}, against each one's first value from step ${number(steps[0])} on. ${lower_is_better ? "Lower is better." : ""}`;
}

export async function showSlices(run) {
  const query = { run, figure: view.get("figure"), filter: view.get("slice"), sort: view.get("sort") };
  const answer = await get("view/slices", { ...query, most: most(), ...zoom() });
  setOptions(byId("slice-figure"), answer.choices, answer.choice);
  byId("slice-figure").hidden = byId("slice-filter").hidden = !answer.choices.length;
  byId("slice-note").textContent = note(answer);
  table.hidden = !answer.rows.length;
  for (const head of table.querySelectorAll("[data-sort]")) {
    head.ariaSort = { [head.dataset.sort]: "ascending", [`-${head.dataset.sort}`]: "descending" }[answer.sort] ?? null;
  }
  const rows = keepChildren(table.tBodies[0], answer.rows.map((slice) => slice.name), emptyRow);
  rows.forEach((row, place) => fill(row, answer.rows[place], answer.lower_is_better));
  showMore(byId("more-slices"), rows.length, answer.total, "slices");
}

for (const head of table.querySelectorAll("[data-sort]")) {
  head.addEventListener("click", () => setView({ sort: (head.ariaSort === "ascending" ? "-" : "") + head.dataset.sort }));
}
bindSearch(byId("slice-filter"), "slice");
byId("slice-figure").addEventListener("change", ({ target }) => setView({ figure: target.value }));
byId("more-slices").addEventListener("click", () => setView({ slices: 3 * most() }));
