// Builds elements and words. Users' text only ever becomes a text node.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Reuses each key's element, so that a refresh takes neither the focus nor a click away.
export function keepChildren(parent, keys, create, remove = () => {}) {
  const known = new Map([...parent.children].map((child) => [child.key, child]));
  const children = keys.map((key) => known.get(key) ?? Object.assign(create(key), { key }));
  for (const child of known.values()) {
    if (!children.includes(child)) {
      remove(child);
      child.remove();
    }
  }
  children.forEach((child, place) => {
    if (parent.children[place] !== child) parent.insertBefore(child, parent.children[place] ?? null);
  });
  return children;
}

export function setOptions(select, names, chosen) {
  keepChildren(select, names, (name) => element("option", { value: name }, name));
  if (select.value !== chosen) select.value = chosen;
}

export function showMore(button, shown, total, things) {
  button.hidden = shown >= total;
  button.textContent = `${number(shown)} of ${number(total)} ${things}. Show more`;
}

export function number(value, digits = 4) {
  if (value === null || value === undefined) return "–";
  const size = Math.abs(value);
  if (size >= 1e15 || (size > 0 && size < 1e-4)) return value.toExponential(digits - 2);
  return Number.isInteger(value) || size >= 10 ** digits ? Math.round(value).toLocaleString("en") : value.toPrecision(digits);
}

export function duration(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.floor(seconds / size)}\u00a0${unit}`;
}
