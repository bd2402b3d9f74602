// Draws every table of the page.

import { element, keepChildren, setChildren } from "./dom.js";

function heading(cell, { key, label, title = "", className = "", first, extra = [] }, { sort, onSort }) {
  const order = { [key]: "ascending", [`-${key}`]: "descending" }[sort] ?? null;
  Object.assign(cell, { title, className, ariaSort: order });
  cell.dataset.key = key;
  setChildren(cell, first ? element("button", { className: "sort" }, ...[label].flat()) : label, ...extra);
  const isDescending = order ? order === "ascending" : first === "descending";
  if (first) cell.firstChild.onclick = () => onSort((isDescending ? "-" : "") + key);
}

// A column has a `key`, a `label` and `cell(row)`. With `first`, the order that a first click gives, it sorts.
// A column with `ticked(row)` holds boxes, and `onTick(rows, isTicked)` hears of them.
export function drawTable(table, options) {
  const { columns, rows, keyOf, classOf = () => "", onTick } = options;
  const [head, body] = [table.tHead?.rows[0] ?? table.createTHead().insertRow(), table.tBodies[0] ?? table.createTBody()];
  const keys = columns.map((column) => column.key);
  const tick = (cell, some, { ticked }, label) => {
    const box = cell.firstChild ?? cell.appendChild(element("input", { type: "checkbox", ariaLabel: label }));
    const count = some.filter(ticked).length;
    cell.className = "tick";
    Object.assign(box, { checked: count > 0 && count === some.length, indeterminate: count > 0 && count < some.length });
    box.onchange = () => onTick(some, box.checked);
  };
  keepChildren(head, keys, () => element("th", { scope: "col" })).forEach((cell, place) => {
    if (columns[place].ticked) tick(cell, rows, columns[place], "Chart all of these");
    else heading(cell, columns[place], options);
  });
  keepChildren(body, rows.map(keyOf), () => element("tr")).forEach((line, at) => {
    line.className = classOf(rows[at]);
    keepChildren(line, keys, () => element("td")).forEach((cell, place) => {
      const column = columns[place];
      if (column.ticked) return tick(cell, [rows[at]], column, `Chart ${keyOf(rows[at])}`);
      cell.className = column.className ?? "";
      cell.dataset.key = column.key;
      setChildren(cell, ...[column.cell(rows[at])].flat());
    });
  });
}

export function bar(share, text) {
  const made = element("span", { className: "bar" }, text);
  made.style.setProperty("--share", `${100 * share || 0}%`);
  return made;
}
