// Builds elements. Users' text only ever becomes a text node.

export const find = (selector) => document.querySelector(selector);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function shape(tag, attributes = {}, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

// A name as it was typed. Right-to-left text in it does not reorder the words around it.
export const typed = (text) => element("bdi", { className: "name", title: text }, text === "" ? '""' : text);

export function swatch(colour) {
  const made = element("i", { className: "swatch" });
  made.style.background = colour ?? "none";
  return made;
}

// Reuses each key's element, so that a refresh takes neither the focus nor a click away.
export function keepChildren(parent, keys, create) {
  const [known, wanted] = [new Map([...parent.children].map((child) => [child.key, child])), new Set(keys)];
  const children = keys.map((key) => known.get(key) ?? Object.assign(create(key), { key }));
  for (const [key, child] of known) if (!wanted.has(key)) child.remove();
  children.forEach((child, place) => {
    if (parent.children[place] !== child) parent.insertBefore(child, parent.children[place] ?? null);
  });
  return children;
}

// Leaves the children alone if they already look like these, for the same reason.
export function setChildren(parent, ...children) {
  const draft = element("div", {}, ...children);
  if (draft.innerHTML !== parent.innerHTML) parent.replaceChildren(...draft.childNodes);
}

export function setOptions(select, names, chosen, prompt = "") {
  keepChildren(select, names, (name) => element("option", { value: name }, name || prompt));
  if (select.value !== chosen) select.value = chosen;
}

export function showMore(button, shown, total, things) {
  button.hidden = shown >= total;
  button.textContent = `${shown.toLocaleString("en")} of ${total.toLocaleString("en")} ${things}. Show more`;
}
