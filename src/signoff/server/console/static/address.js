// The address, `#view/ID?key=value`, holds the filter and the place, so that Back and links work.

/** Empty values are left out. */
export function address(view, query = {}, id = "") {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return `#${view}${id ? `/${encodeURIComponent(id)}` : ""}${given && `?${given}`}`;
}

export function here() {
  const [, name, id = "", query] = location.hash.match(/^#?([^/?]*)(?:\/([^?]*))?\??(.*)$/s);
  return { name, id: decoded(id), query: Object.fromEntries(new URLSearchParams(query)) };
}

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text; // a link that was cut short
  }
}
