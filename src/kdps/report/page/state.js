// What the page shows, and what follows from it. Users' text reaches the page only through `element`.
"use strict";

const panels = JSON.parse(document.getElementById("data").textContent);
const SIDES = { well: "#e8710a", isohypse: "#000000", barrier: "#ffffff", undecided: "#9aa5b1", failed: "#cc79a7" };
const CATEGORIES = ["#e69f00", "#56b4e9", "#009e73", "#f0e442", "#0072b2", "#d55e00", "#cc79a7", "#000000"];
const RAMP = ["#440154", "#46327e", "#365c8d", "#277f8e", "#1fa187", "#4ac16d", "#a0da39", "#fde725"]; // Viridis.
const VERDICTS = new Map([["changed", "#000000"], ["unchanged", "#ffffff"], ["undecided", "#9aa5b1"]]);
const OTHER = "#c3cad3";

// `level` is the gap whose square is ε. `matches` and `selected` are places in the panel's arrays.
const state = { panel: null, level: 0, colour: "side", relief: false, matches: [], groups: [], selected: null };

const $ = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en-US");
const short = (number) => String(Number(number.toPrecision(3)));

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const dot = (colour) => element("span", { className: "dot", style: `background: ${colour}` });

// The same rule as `stratum` in theory/strata.py.
function side(at) {
  const { points, tolerance } = state.panel;
  const [low, high, level] = [points.gap_low[at], points.gap_high[at], state.level];
  if (points.status[at] === "error") return "failed";
  if (low === null || low > level + tolerance) return "barrier";
  if (high === null) return "undecided";
  if (high < level - tolerance) return "well";
  return level - tolerance <= low && high <= level + tolerance ? "isohypse" : "undecided";
}

function gapText(at) {
  const gap = state.panel.points.gap[at];
  return gap === null ? "none" : gap < state.panel.tolerance ? "tie" : gap.toFixed(4);
}

function search(query) {
  const { points, columns } = state.panel;
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  const all = points.index.map((_, at) => at);
  if (!words.length) return all;
  const sources = [points.prompt, points.best, points.runner_up, ...columns.map((column) => column.cells)];
  state.panel.haystack ??= all.map((at) => sources.map((cells) => cells[at] ?? "").join("\n").toLowerCase());
  return all.filter((at) => words.every((word) => state.panel.haystack[at].includes(word)));
}

function tally(values) {
  const counts = new Map();
  for (const value of values) counts.set(value, (counts.get(value) ?? 0) + 1);
  return [...counts].sort((a, b) => b[1] - a[1]);
}

// A column's classes as [name, colour], and the class of a point: ranges of numbers, or the commonest values.
function classes({ cells, numbers }) {
  const common = tally(cells).map(([value]) => value);
  if (numbers && common.length > CATEGORIES.length) {
    const sorted = Float64Array.from(numbers.filter((number) => number !== null)).sort();
    const starts = RAMP.map((_, rank) => sorted[Math.floor((rank * sorted.length) / RAMP.length)]);
    const list = starts.map((start, rank) => [`from ${Number(start.toPrecision(6))}`, RAMP[rank]]);
    const of = (at) => (numbers[at] === null ? list.length : starts.findLastIndex((start) => start <= numbers[at]));
    return { list: [...list, ["(empty)", OTHER]], of };
  }
  const named = common.slice(0, CATEGORIES.length);
  const list = named.map((value, rank) => [value || "(empty)", (state.panel.leading && VERDICTS.get(value)) || CATEGORIES[rank]]);
  return { list: [...list, ["others", OTHER]], of: (at) => (named.includes(cells[at]) ? named.indexOf(cells[at]) : list.length) };
}

// The matching points by colour, as [name, colour, places].
function grouped() {
  const { points, columns } = state.panel;
  const column = { status: { cells: points.status }, best: { cells: points.odds ? points.best_key : points.best } }[state.colour] ?? columns[state.colour];
  const sides = Object.keys(SIDES);
  const { list, of } = column ? classes(column) : { list: Object.entries(SIDES), of: (at) => sides.indexOf(side(at)) };
  const groups = list.map(([name, colour]) => [name, colour, []]);
  for (const at of state.matches) groups[of(at)][2].push(at);
  return groups.filter(([, , places]) => places.length);
}
