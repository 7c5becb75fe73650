// The one state of the page. It is kept in the URL, so that a view survives Back and can be shared.

const panels = JSON.parse($("data").textContent);
// A comparison's panel shows the points of its later run, at heights of its own.
for (const each of panels) if (each.base !== undefined) each.points = { ...panels[each.base].points, ...each.points };

// Empty text stands for the panel's own choice. `selected` is a prompt's number, and `sort` and `colour` name columns.
const DEFAULTS = {
  run: 0, search: "", verdict: "", epsilon: panels[0].epsilon, colour: "", relief: false,
  sort: "", descending: false, page: 0, selected: -1,
};
const state = { ...DEFAULTS };

const panel = () => panels[state.run];
const level = () => Math.sqrt(state.epsilon); // The gap whose square is ε.

function readUrl() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const [name, fallback] of Object.entries(DEFAULTS)) {
    const text = given.get(name);
    if (typeof fallback === "number") state[name] = text && Number.isFinite(Number(text)) && Number(text) >= 0 ? Number(text) : fallback;
    else state[name] = typeof fallback === "boolean" ? text === "true" : text ?? fallback;
  }
  if (!panels[state.run]) state.run = 0;
}

// Back returns to the previous part of the report, and not through every letter of a search.
function writeUrl(isNewPanel) {
  const changed = Object.entries(state).filter(([name, value]) => value !== DEFAULTS[name]);
  history[isNewPanel ? "pushState" : "replaceState"](null, "", `#${new URLSearchParams(changed)}`);
}
