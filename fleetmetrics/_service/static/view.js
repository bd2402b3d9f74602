// What the page shows. It lives in the address, so that a link or a reload gives the same view.

export const view = new URLSearchParams(location.search);

export function setView(changes) {
  for (const [name, value] of Object.entries(changes)) {
    view.delete(name);
    for (const each of [value ?? []].flat()) view.append(name, each);
  }
  history.replaceState(null, "", `?${view}`);
  dispatchEvent(new Event("view"));
}

export function bindSearch(input, name) {
  input.value = view.get(name) ?? "";
  input.addEventListener("input", () => setView({ [name]: input.value || null }));
}

export const zoom = () => ({ from: view.get("from"), to: view.get("to") });

export async function get(path, query = {}) {
  // From the origin, since fetch refuses an address that holds a password.
  const address = new URL(path, location.origin + location.pathname);
  for (const [name, value] of Object.entries(query)) {
    for (const each of [value ?? []].flat()) address.searchParams.append(name, each);
  }
  const response = await fetch(address, { cache: "no-store", signal: AbortSignal.timeout(60000) });
  if (!response.ok) throw new Error(`it answered ${response.status}`);
  return response.json();
}
