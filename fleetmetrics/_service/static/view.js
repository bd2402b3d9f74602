// What the page shows. All of it lives in the address, so that a link or a reload gives the same view.

export const view = new URLSearchParams(location.search);

export function setView(changes) {
  for (const [name, value] of Object.entries(changes)) {
    view.delete(name);
    for (const each of [value ?? []].flat()) view.append(name, each);
  }
  history.replaceState(null, "", `?${view}`);
  dispatchEvent(new Event("view"));
}

// Ties a box, a list or a search field to a part of the view. `stale` names what a change undoes.
export function bind(input, name, stale = {}) {
  const isBox = input.type === "checkbox";
  Object.assign(input, isBox ? { checked: view.has(name) } : { value: view.get(name) ?? "" });
  input.addEventListener(input.type === "search" ? "input" : "change", () => {
    setView({ [name]: (isBox ? input.checked && "1" : input.value) || null, ...stale });
  });
}

export const axis = () => Object.fromEntries(["x", "from", "to", "smooth"].map((name) => [name, view.get(name)]));

export function addressOf(path, query = {}) {
  // From the origin, since fetch refuses an address that holds a password.
  const address = new URL(path, location.origin + location.pathname);
  for (const [name, value] of Object.entries({ ...query, token: view.get("token") })) {
    for (const each of [value ?? []].flat()) address.searchParams.append(name, each);
  }
  return address;
}

export async function get(path, query) {
  const response = await fetch(addressOf(path, query), { cache: "no-store", signal: AbortSignal.timeout(60000) }).catch(() => {
    throw new Error("The server is not answering.");
  });
  if (response.status === 401) throw new Error("The server has another token now. Open the address that it printed.");
  if (!response.ok) throw new Error((await response.json().catch(() => ({}))).error ?? `The server answered ${response.status}.`);
  return response.json();
}
