// Which runs and slices are ticked, and their colours.
//
// The address lists them, and a place in that list is a colour. One that is unticked leaves a hole for the next, so
// no other line changes its colour.

import { setView, view } from "./view.js";

const COLOURS = ["#1f77d0", "#e8710a", "#0f9d76", "#d6409f", "#7c5ce0", "#b39400", "#22b5d6", "#9c5a3c", "#6db32b", "#e5484d"];

// Beyond the list, hues go round by the golden angle, so that no two are the same.
export const colourAt = (place) => COLOURS[place] ?? `hsl(${((place * 137.508) % 360).toFixed(1)} 62% ${[38, 52, 64][place % 3]}%)`;

// A slice's key may be empty, so its holes are a NUL.
export function ticks(name, hole) {
  const places = () => view.getAll(name);
  return {
    isSet: () => view.has(name),
    all: () => places().filter((each) => each !== hole),
    colourOf: (key) => (places().includes(key) ? colourAt(places().indexOf(key)) : null),
    set(keys, isTicked) {
      const list = places();
      for (const key of keys) {
        if (isTicked && !list.includes(key)) list[list.includes(hole) ? list.indexOf(hole) : list.length] = key;
        if (!isTicked && list.includes(key)) list[list.indexOf(key)] = hole;
      }
      while (list.at(-1) === hole) list.pop();
      setView({ [name]: list.length ? list : hole });
    },
  };
}

export const runTicks = ticks("run", "");
export const sliceTicks = ticks("key", "\0");
