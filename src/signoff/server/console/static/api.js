// The server's JSON. The key lives in sessionStorage, so it goes when the tab is closed.

const KEY = "signoff.key";

export const hasKey = () => sessionStorage.getItem(KEY) !== null;

/** Whoever comes next in this tab finds nothing of the one before. */
export function useKey(key) {
  sessionStorage.clear();
  if (key) sessionStorage.setItem(KEY, key);
}

async function send(path, body, signal) {
  const headers = hasKey() ? { Authorization: `Bearer ${sessionStorage.getItem(KEY)}` } : {};
  const post = body && { method: "POST", body: JSON.stringify(body), headers: { ...headers, "Content-Type": "application/json" } };
  const response = await fetch(new URL(`../api/${path}`, import.meta.url), post ?? { headers, signal }).catch(() => {
    throw Object.assign(new Error("The server cannot be reached."), { offline: true });
  });
  if (response.ok) return response;
  if (response.status === 401) dispatchEvent(new Event("signoff:locked"));
  const said = await response.json().catch(() => ({}));
  const message = said.detail ?? `The server answered ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status });
}

export const get = async (path, query, signal) => (await send(query ? `${path}?${new URLSearchParams(query)}` : path, null, signal)).json();

export const file = async (path) => (await send(path)).blob();

export async function post(path, body) {
  try {
    return await (await send(path, body)).json();
  } finally {
    dispatchEvent(new Event("signoff:changed"));
  }
}

/** Yields each line of JSON as it arrives. */
export async function* stream(path, body) {
  const reader = (await send(path, body)).body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let part = await reader.read(); !part.done; part = await reader.read()) {
    const lines = (rest + part.value).split("\n");
    rest = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}
