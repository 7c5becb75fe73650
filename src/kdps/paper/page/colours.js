// The strata of the points, and their colours.

const STRATA = new Map([["well", "#e8710a"], ["isohypse", "#000000"], ["undecided", "#9aa5b1"], ["barrier", "#ffffff"], ["failed", "#cc79a7"]]);
const CATEGORIES = ["#e69f00", "#56b4e9", "#009e73", "#f0e442", "#0072b2", "#d55e00", "#cc79a7", "#000000"];
const RAMP = ["#440154", "#46327e", "#365c8d", "#277f8e", "#1fa187", "#4ac16d", "#a0da39", "#fde725"]; // Viridis.
const OTHER = "#c3cad3";

const level = () => Math.sqrt(state.epsilon); // The gap whose square is ε.

// The same rule as `stratum` in theory/strata.py.
function stratum(at, { points, tolerance } = panel()) {
  const [low, high, limit] = [points.low[at], points.high[at], level()];
  if (points.status[at] === "error") return "failed";
  if (low === null || low > limit + tolerance) return "barrier";
  if (high === null) return "undecided";
  if (high < limit - tolerance) return "well";
  return limit - tolerance <= low && high <= limit + tolerance ? "isohypse" : "undecided";
}

function strataColumn() {
  const ranks = [...STRATA.keys()];
  return { name: "Stratum", cell: (at) => stratum(at), key: (at) => ranks.indexOf(stratum(at)), isChanging: true, classes: [...STRATA] };
}

const colourColumns = () => view.columns.filter(({ role }) => !role);
const colourColumn = () => [state.colour, panel().colour, "Stratum"].map((name) => colourColumns().find((each) => each.name === name)).find(Boolean);

// A column's classes as [name, colour], and the class of a row: its fixed ones, ranges, or the commonest values.
function classesOf({ cell, groups, cells: texts, numbers, classes }) {
  const cells = groups ?? texts;
  const common = classes ? [] : commonest(cells.map((each) => each ?? ""));
  if (numbers && !groups && common.length > CATEGORIES.length) {
    const rows = [...numbers.keys()].filter((at) => numbers[at] !== null).sort((a, b) => numbers[a] - numbers[b]);
    const firsts = RAMP.map((_, rank) => rows[Math.floor((rank * rows.length) / RAMP.length)]);
    const ranges = firsts.map((at, rank) => [`from ${cell(at)}`, RAMP[rank]]);
    const of = (at) => (numbers[at] === null ? ranges.length : firsts.findLastIndex((first) => numbers[first] <= numbers[at]));
    return { list: [...ranges, ["", OTHER]], of };
  }
  const list = classes ?? common.slice(0, CATEGORIES.length).map((value, rank) => [value, CATEGORIES[rank]]);
  const ranks = new Map(list.map(([name], rank) => [name, rank]));
  return { list: [...list, ["others", OTHER]], of: (at) => ranks.get(groups ? groups[at] ?? "" : cell(at)) ?? list.length };
}

// The matching rows by colour, as [name, colour, places].
function grouped() {
  const { list, of } = classesOf(colourColumn());
  const groups = list.map(([name, colour]) => [String(name) || "(empty)", colour, []]);
  for (const at of view.order) groups[of(at)][2].push(at);
  return groups.filter(([, , places]) => places.length);
}
