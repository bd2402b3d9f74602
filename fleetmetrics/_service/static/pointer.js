// What the pointer does on a chart: a hover lists the values, a drag zooms, and a click opens it.

import { element, swatch, typed } from "./dom.js";
import { setView, view } from "./view.js";
import { elapsed, number } from "./words.js";

const [ROW_PIXELS, DRAG_PIXELS] = [18, 6];

const leastBy = (list, size) => list.reduce((best, each) => (size(each) < size(best) ? each : best));

// Each line's nearest point, the greatest first. A line that does not reach so far has none.
function pointsAt({ x, lines }, left) {
  const reaching = lines.filter((line) => x(line.x[0]) - 12 <= left && left <= x(line.x.at(-1)) + 12);
  const points = reaching.map((line) => ({ line, at: leastBy([...line.x.keys()], (at) => Math.abs(x(line.x[at]) - left)) }));
  return points.map((each) => ({ ...each, value: each.line.y[each.at] })).sort((a, b) => (b.value ?? -Number.MAX_VALUE) - (a.value ?? -Number.MAX_VALUE));
}

function hover(plot, box, rule, left, top) {
  const points = plot.drawn ? pointsAt(plot.drawn, left) : [];
  box.hidden = rule.hidden = !points.length;
  if (!points.length) return;
  const { x, y } = plot.drawn;
  const nearest = leastBy(points, ({ value }) => (value === null ? Number.MAX_VALUE : Math.abs(y(value) - top)));
  const [position, step] = [nearest.line.x[nearest.at], nearest.line.step[nearest.at]];
  // The box stays within the chart, so of many lines it lists those around the pointer.
  const room = Math.max(Math.floor(plot.clientHeight / ROW_PIXELS) - 3, 1);
  const first = Math.max(Math.min(points.indexOf(nearest) - Math.floor(room / 2), points.length - room), 0);
  const rows = points.slice(first, first + room).map((point) => {
    const { line, at, value } = point;
    const notes = [line.low && !plot.onOpen && `${number(line.low[at])} to ${number(line.high[at])}`, line.step[at] !== step && `step ${number(line.step[at])}`];
    const cells = [swatch(line.colour), typed(line.label), element("b", {}, number(value, 5)), element("small", {}, notes.filter(Boolean).join(", "))];
    return element("li", { className: point === nearest ? "nearest" : "" }, ...cells);
  });
  const where = [`Step ${number(step)}`, view.get("x") === "time" && elapsed(position), rows.length < points.length && `${first + 1} to ${first + rows.length} of ${points.length}`];
  box.replaceChildren(element("p", {}, where.filter(Boolean).join(" · ")), element("ul", {}, ...rows));
  Object.assign(rule.style, { left: `${x(position)}px`, width: "1px" });
  const beside = left < plot.clientWidth / 2 ? left + 16 : left - 16 - box.offsetWidth;
  box.style.left = `${Math.max(Math.min(beside, plot.clientWidth - box.offsetWidth), 0)}px`;
  plot.querySelectorAll(".line").forEach((path, place) => path.classList.toggle("nearest", plot.drawn.lines[place] === nearest.line));
}

function zoom({ x }, ends) {
  const [from, to] = ends.map(x.invert).sort((a, b) => a - b);
  const parts = view.get("x") === "time" ? 100 : 1;
  setView({ from: Math.floor(from * parts) / parts, to: Math.ceil(to * parts) / parts });
}

export function followPointer(plot) {
  const [rule, box] = ["rule", "hover"].map((className) => plot.appendChild(element("div", { className, hidden: true })));
  const placeOf = ({ clientX, clientY }) => [clientX - plot.getBoundingClientRect().left, clientY - plot.getBoundingClientRect().top];
  let [start, isDrag] = [null, false];
  const hide = () => {
    box.hidden = rule.hidden = true;
    plot.querySelector(".line.nearest")?.classList.remove("nearest");
  };
  plot.onpointerdown = (event) => {
    // A finger reads values, or scrolls the page.
    [start, isDrag] = [event.pointerType === "mouse" && event.button === 0 ? placeOf(event)[0] : null, false];
    if (start !== null) plot.setPointerCapture(event.pointerId);
    else if (!plot.onOpen) hover(plot, box, rule, ...placeOf(event));
  };
  plot.onpointermove = (event) => {
    const [left, top] = placeOf(event);
    isDrag ||= start !== null && Math.abs(left - start) > DRAG_PIXELS;
    if (start === null || !isDrag) return hover(plot, box, rule, left, top);
    [box.hidden, rule.hidden] = [true, false];
    Object.assign(rule.style, { left: `${Math.min(left, start)}px`, width: `${Math.abs(left - start)}px` });
  };
  plot.onpointerup = (event) => {
    if (isDrag && plot.drawn) zoom(plot.drawn, [start, placeOf(event)[0]]);
    if (isDrag) hide();
    start = null;
  };
  plot.onpointerleave = (event) => (event.pointerType === "mouse" || plot.onOpen) && hide();
  plot.onclick = () => {
    if (isDrag || !plot.onOpen) return;
    hide();
    plot.onOpen();
  };
  plot.ondblclick = () => setView({ from: null, to: null });
}
