// The one state of the page. It is kept in the URL, so that a view survives Back and can be shared.

const panels = JSON.parse($("data").textContent);

// `filter` is a mark's name or a finding's place, `sort` a column's name, and `card` the open prompt's number.
const DEFAULTS = { tab: 0, search: "", filter: "", sort: "", descending: false, page: 0, card: -1 };
const state = {};

// A page with a figure replaces these.
const figure = { columns: () => [], drawPanel() {}, draw() {} };

const panel = () => panels[state.tab];

function readUrl() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const [name, fallback] of Object.entries(DEFAULTS)) {
    const text = given.get(name);
    if (typeof fallback === "number") state[name] = text && Number.isFinite(Number(text)) && Number(text) >= 0 ? Number(text) : fallback;
    else state[name] = typeof fallback === "boolean" ? text === "true" : text ?? fallback;
  }
  if (!panels[state.tab]) state.tab = 0;
}

function urlOf(changes = {}) {
  const changed = Object.entries({ ...state, ...changes }).filter(([name, value]) => value !== DEFAULTS[name]);
  return `#${new URLSearchParams(changed)}`;
}

// A link to another state. Following it is a step that Back undoes.
function link(text, changes, then = () => {}) {
  const made = element("a", { href: urlOf(changes) }, text);
  made.addEventListener("click", (event) => {
    event.stopPropagation();
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    update(changes, "push");
    then();
  });
  return made;
}
