// What follows from the state: the columns, the matching rows in order, and their colours.
// A row is known by its place `at` in the panel's arrays.

const PAGE = 15;
const SIDES = new Map([
  ["well", ["close (well)", "#e8710a"]],
  ["isohypse", ["at the limit (isohypse)", "#000000"]],
  ["undecided", ["undecided", "#9aa5b1"]],
  ["barrier", ["clear (barrier)", "#ffffff"]],
  ["failed", ["failed", "#cc79a7"]],
]);
const CATEGORIES = ["#e69f00", "#56b4e9", "#009e73", "#f0e442", "#0072b2", "#d55e00", "#cc79a7", "#000000"];
const RAMP = ["#440154", "#46327e", "#365c8d", "#277f8e", "#1fa187", "#4ac16d", "#a0da39", "#fde725"]; // Viridis.
const OTHER = "#c3cad3";

// `current` is the row in the card: the selected one, or else the first.
const view = { columns: [], order: [], groups: [], current: null };

// The same rule as `stratum` in theory/strata.py.
function side(at, { points, tolerance } = panel()) {
  const [low, high, limit] = [points.gap_low[at], points.gap_high[at], level()];
  if (points.status[at] === "error") return "failed";
  if (low === null || low > limit + tolerance) return "barrier";
  if (high === null) return "undecided";
  if (high < limit - tolerance) return "well";
  return limit - tolerance <= low && high <= limit + tolerance ? "isohypse" : "undecided";
}

function gapCell(at) {
  const { points, tolerance } = panel();
  const [gap, doubt] = [points.gap[at], points.status[at] === "bounded" ? " ◇" : ""];
  if (gap === null) return "";
  return gap < tolerance ? `tie${doubt}` : `${gap.toFixed(3)} (${ratio(gap)}×)${doubt}`;
}

// A prompt without the lines that all prompts share, such as worked examples.
function ownPart(at) {
  const [start, end] = panels[panel().base ?? state.run].frame;
  const text = panel().points.prompt[at];
  return text.startsWith(start) && text.endsWith(end) ? text.slice(start.length, text.length - end.length) : text;
}

// Each has a `name`, a row's `cell` and its `key` for sorting. The `main` ones also show on a phone.
function columnsOf({ points, columns, whose = "" }) {
  const plain = (column) => ({ ...column, cell: (at) => column.cells[at] ?? "", key: (at) => (column.numbers ?? column.cells)[at] });
  const ranks = [...SIDES.keys()];
  const all = [
    plain({ name: "#", cells: points.index }),
    { ...plain({ name: "Prompt", cells: points.prompt, main: true, isPrompt: true }), cell: ownPart },
    ...columns.filter(({ main }) => main).map(plain),
    { name: `Gap${whose}`, main: true, cell: gapCell, key: (at) => points.gap[at] },
    { name: `Side${whose}`, cell: (at) => SIDES.get(side(at))[0], key: (at) => ranks.indexOf(side(at)), isSide: true, classes: [...SIDES.values()] },
    ...columns.filter(({ main }) => !main).map(plain),
  ];
  // An input column may have the name of one of ours.
  return all.map((column, at) => (all.findIndex(({ name }) => name === column.name) < at ? { ...column, name: `${column.name} (input)` } : column));
}

const named = (name) => view.columns.find((column) => column.name === name);
const verdictColumn = () => view.columns.find(({ isVerdict }) => isVerdict);
const sortColumn = () => named(state.sort) ?? named(panel().sort) ?? named("Gap");
const colourColumn = () => named(state.colour) ?? named(panel().colour) ?? view.columns.find(({ isSide }) => isSide);

// The rows that hold every word. The name of a verdict finds that verdict, so "changed" doesn't find "unchanged".
function matching() {
  const [{ points, columns }, verdicts] = [panel(), verdictColumn()];
  const words = `${state.search} ${verdicts ? state.verdict : ""}`.toLowerCase().split(/\s+/).filter(Boolean);
  const all = points.index.map((_, at) => at);
  if (!words.length) return all;
  const others = columns.filter(({ isVerdict }) => !isVerdict).map(({ cells }) => cells);
  const sources = [points.best, points.runner_up, points.thought, ...others].filter(Boolean);
  const haystack = (panel().haystack ??= all.map((at) => [ownPart(at), ...sources.map((cells) => cells[at] ?? "")].join("\n").toLowerCase()));
  const isVerdict = (word) => verdicts?.classes.some(([name]) => name === word);
  const tests = words.map((word) => (isVerdict(word) ? (at) => verdicts.cells[at] === word : (at) => haystack[at].includes(word)));
  return all.filter((at) => tests.every((test) => test(at)));
}

// Missing values come last in both directions, and equal ones go by their gaps.
function sorted(rows) {
  const [{ key }, { gap }] = [sortColumn(), panel().points];
  const keys = gap.map((_, at) => key(at));
  const compare = new Intl.Collator().compare;
  return rows.sort((a, b) => {
    const [first, second] = [keys[a], keys[b]];
    if (first === second) return (gap[a] ?? Number.MAX_VALUE) - (gap[b] ?? Number.MAX_VALUE);
    if (first === null || second === null) return (first === null) - (second === null);
    return (typeof first === "number" ? first - second : compare(first, second)) * (state.descending ? -1 : 1);
  });
}

function commonest(values) {
  const counts = new Map();
  for (const value of values) counts.set(value, (counts.get(value) ?? 0) + 1);
  return [...counts].sort((a, b) => b[1] - a[1]).map(([value]) => value);
}

// A column's classes as [name, colour], and the class of a row: its fixed ones, ranges, or the commonest values.
function classesOf({ cell, groups, cells: texts, numbers, classes }) {
  const cells = groups ?? texts;
  const common = classes ? [] : commonest(cells.map((each) => each ?? ""));
  if (numbers && common.length > CATEGORIES.length) {
    const values = Float64Array.from(numbers.filter((number) => number !== null)).sort();
    const starts = RAMP.map((_, rank) => values[Math.floor((rank * values.length) / RAMP.length)]);
    const ranges = starts.map((start, rank) => [`from ${Number(start.toPrecision(6))}`, RAMP[rank]]);
    const of = (at) => (numbers[at] === null ? ranges.length : starts.findLastIndex((start) => start <= numbers[at]));
    return { list: [...ranges, ["", OTHER]], of };
  }
  const list = classes ?? common.slice(0, CATEGORIES.length).map((value, rank) => [value, CATEGORIES[rank]]);
  const ranks = new Map(list.map(([name], rank) => [name, rank]));
  return { list: [...list, ["others", OTHER]], of: (at) => ranks.get(groups ? groups[at] ?? "" : cell(at)) ?? list.length };
}

// The matching rows by colour, as [name, colour, places].
function grouped() {
  const column = colourColumn();
  const { list, of } = classesOf(column.cells || column.classes ? column : view.columns.find(({ isSide }) => isSide));
  const groups = list.map(([name, colour]) => [String(name) || "(empty)", colour, []]);
  for (const at of view.order) groups[of(at)][2].push(at);
  return groups.filter(([, , places]) => places.length);
}

// Bring the view up to the state. Sorting takes a while, so it is redone only where its inputs have changed.
function derive() {
  view.columns = columnsOf(panel());
  const inputs = JSON.stringify([state.run, state.search, state.verdict, state.sort, state.descending, sortColumn().isSide && state.epsilon]);
  if (inputs !== view.inputs) Object.assign(view, { inputs, order: sorted(matching()) });
  const selected = panel().points.index.indexOf(state.selected);
  view.current = view.order.includes(selected) ? selected : view.order[0] ?? null;
  view.groups = grouped();
  state.page = Math.min(Math.floor(state.page), lastPage());
}

const lastPage = () => Math.max(0, Math.ceil(view.order.length / PAGE) - 1);
const pageOf = (at) => Math.max(0, Math.floor(view.order.indexOf(at) / PAGE));
