// The list of what needs attention.

import { element, find, keepChildren, setChildren, showMore, typed } from "./dom.js";
import { setView, view } from "./view.js";
import { counted, duration, happened, number } from "./words.js";

const most = () => Number(view.get("findings")) || 5;
const LABELS = { worse: "worse", nan: "NaN", no_rows: "no rows" };
export const isInTrouble = (run) => ["stalled", "failed", "damaged"].includes(run.state);

function ofFinding(run, finding) {
  const { name, metric, slice, figure, kind } = finding;
  const overall = [metric, figure].filter(Boolean).join("/");
  const subject = [metric && typed(metric), slice !== null && typed(slice)].filter(Boolean).flatMap((each, place) => (place ? [" / ", each] : [each]));
  return {
    key: JSON.stringify([run.name, metric, slice]),
    label: LABELS[kind],
    words: [element("b", {}, ...subject), subject.length ? ": " : "", happened(finding)],
    view: { open: [...new Set([name, overall])], of: run.name, focus: run.name },
  };
}

function ofState(run) {
  const last = run.step === null ? "" : `The last entry was of step ${number(run.step)}, ${duration(run.age)} ago.`;
  const words = [[run.error && `${run.error.replace(/\.$/, "")}.`, run.problems[0], last].filter(Boolean).join(" ")];
  return { key: run.name, label: isInTrouble(run) ? run.state : "damaged", words, view: { search: run.name } };
}

// Runs that still go on come first, since there is still time to act. Each gives its first item before any its second.
function items(runs) {
  const ranked = runs.flatMap((run) => {
    const own = [...run.attention.map((each) => ofFinding(run, each)), ...(isInTrouble(run) || run.problems.length ? [ofState(run)] : [])];
    return own.map((item, place) => ({ ...item, run, place }));
  });
  const isOver = ({ run }) => Number(run.state !== "live");
  return ranked.sort((a, b) => isOver(a) - isOver(b) || a.place - b.place || b.run.time - a.run.time);
}

export function showAttention(runs) {
  const all = items(runs);
  const shown = all.slice(0, most());
  const recorded = runs.filter((run) => run.entries).length;
  const calm = recorded ? `Nothing. In ${counted(recorded, "run")}, no main figure or slice has become worse beyond chance, gone NaN or lost its rows.` : "Nothing is recorded yet.";
  Object.assign(find("#attention .note"), { hidden: all.length > 0, textContent: calm });
  keepChildren(find("#attention ol"), shown.map((item) => item.key), () => element("li", {}, element("button"))).forEach(({ firstChild: button }, place) => {
    const { label, words, run, view: changes } = shown[place];
    setChildren(button, element("span", { className: "badge bad" }, label), element("span", { className: "words" }, ...words), element("small", {}, typed(run.name)));
    button.onclick = () => setView(changes);
  });
  const unsent = runs.reduce((sum, run) => sum + run.findings - run.attention.length, 0);
  showMore(find("#attention .more"), shown.length, all.length + unsent, "items");
  if (shown.length === all.length && unsent) find("#attention .more").textContent = `${number(unsent)} more are under Slices.`;
  document.title = all.length ? `(${all.length + unsent}) fleetmetrics` : "fleetmetrics";
}

find("#attention .more").onclick = () => setView({ findings: 4 * most() });
