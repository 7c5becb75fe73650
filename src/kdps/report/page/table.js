// The table of points, and the card of one.

const PAGE = 25;
const table = { by: 1, descending: false, page: 0, order: [] };

function tableColumns() {
  const { points, columns } = state.panel;
  const text = (title, cells, className = "") => ({ title, className, key: (at) => cells[at], cell: (at) => [cells[at] ?? ""] });
  const others = columns.map(({ name, cells, numbers }) => ({ ...text(name, cells), key: (at) => (numbers ?? cells)[at] }));
  const leading = others.splice(0, state.panel.leading ?? 0);
  const margins = points.margin.some((margin) => margin !== null);
  const rivals = points.odds
    ? [text("Answer", points.best_key), text("Second", points.runner_up_key), text("Leader", points.odds.map((odds) => odds?.leader ?? null))]
    : [text("Best", points.best), text("Runner-up", points.runner_up)];
  return [
    text("#", points.index),
    { ...text("Gap", points.gap), cell: (at) => [gapText(at) + (points.status[at] === "bounded" ? " ◇" : "")] },
    { ...text("Side"), key: side, cell: (at) => [dot(SIDES[side(at)]), side(at)] },
    ...(margins ? [{ ...text("Margin", points.margin), cell: (at) => [points.margin[at]?.toFixed(4) ?? ""] }] : []),
    text("Prompt", points.prompt, "prompt"),
    ...(leading.length || points.flips ? leading : rivals),
    ...others,
  ];
}

// Missing values come last in both directions.
function sortTable() {
  const { key } = tableColumns()[table.by];
  const keys = state.panel.points.index.map((_, at) => key(at));
  const compare = new Intl.Collator().compare;
  table.order = state.matches.toSorted((a, b) => {
    const [first, second] = [keys[a], keys[b]];
    if (first === null || second === null) return (first === null) - (second === null);
    return (typeof first === "number" ? first - second : compare(first, second)) * (table.descending ? -1 : 1);
  });
  table.page = 0;
}

function drawTable() {
  const columns = tableColumns();
  const [shown, total] = [table.order.length, state.panel.points.index.length];
  const pages = Math.max(1, Math.ceil(shown / PAGE));
  $("count").textContent = `${shown < total ? `${count(shown)} of ` : ""}${count(total)} ${state.panel.kind === "map" ? "prompt" : "point"}${total === 1 ? "" : "s"}`;
  $("page").textContent = `${count(table.page + 1)} / ${count(pages)}`;
  $("previous").disabled = table.page === 0;
  $("next").disabled = table.page === pages - 1;
  $("head").replaceChildren(...columns.map(({ title }, at) => {
    const onclick = () => {
      Object.assign(table, { by: at, descending: table.by === at && !table.descending });
      sortTable();
      drawTable();
      $("head").children[at].firstChild.focus();
    };
    const ariaSort = at !== table.by ? "none" : table.descending ? "descending" : "ascending";
    return element("th", { ariaSort }, element("button", { onclick }, title));
  }));
  $("rows").replaceChildren(...table.order.slice(table.page * PAGE, (table.page + 1) * PAGE).map((at) => element(
    "tr",
    { ariaSelected: String(at === state.selected), tabIndex: 0, onclick: () => select(at, true), onkeydown: (event) => event.key === "Enter" && select(at, true) },
    ...columns.map(({ cell, className }) => element("td", { className }, ...cell(at))),
  )));
}

// With the token where it parts from its rival marked.
function response(at, which) {
  const { points } = state.panel;
  const [text, token] = [points[which][at], points[`fork_${which}`][at]];
  const start = (points.fork_prefix[at] ?? "").replace(/\ufffd+$/, "").length;
  const parts = token === null ? [text] : [text.slice(0, start), element("mark", {}, text.slice(start, start + token.length)), text.slice(start + token.length)];
  return element("div", { className: `text response ${which}` }, ...parts);
}

// Each answer's probability as a bar, over its statistical interval and its proven one.
function oddsBars({ bars, rest }) {
  const span = (className, from, to) => element("span", { className, style: `left: ${100 * from}%; width: ${100 * (to - from)}%` });
  const rows = bars.map(({ answer, example, p, title, marks: [share, low, high, provenLow, provenHigh] }) => element(
    "div",
    { className: "odds" },
    element("div", { className: "bar" }, element("span", { className: "name", title: example }, `"${answer}"`), element("b", {}, p)),
    element("div", { className: "track" }, span("proven", provenLow, provenHigh), span("share", 0, share), span("likely", low, high)),
    element("div", { className: "quiet" }, title),
  ));
  const key = (className, name) => element("span", {}, element("span", { className: `key ${className}` }), name);
  const legend = element("div", { className: "quiet keys" }, key("share", "estimate"), key("likely", "statistical interval"), key("proven", "proven interval"));
  return element("div", {}, legend, ...rows, element("p", { className: "quiet" }, rest));
}

// A flip's rows of the card: the edited prompt with both answers, and the words by their effect.
function flipRows({ answer, pieces, gives, edits, tried, levels, words }) {
  const piece = ([text, edited]) => (edited ? element("mark", { className: text ? "edit" : "edit removal" }, text.replaceAll("\n", "↵\n")) : text);
  const word = ([text, effect, level]) => [element("span", { className: `effect-${level}`, title: effect === null ? "not tried" : `${effect.toFixed(2)} nats` }, text), " "];
  const keys = levels.flatMap((name, at) => [" ", element("span", { className: `effect-${at + 1}` }, name)]);
  return [
    ["Answer", answer],
    ["The flip", gives && element("div", { className: "text response", id: "flip" }, ...pieces.map(piece))],
    ["It gives", gives],
    ["Edits", edits],
    ["Tried", tried],
    ["Words", words.length && element("div", {}, element("p", { id: "words" }, ...words.flatMap(word)), element("p", { className: "quiet" }, "An edit there takes this much of the gap:", ...keys))],
  ];
}

function drawDetail(at) {
  if (at === null) return $("detail").replaceChildren(element("p", { className: "quiet" }, "Nothing matches the search."));
  const { points, columns } = state.panel;
  const [low, high, gap] = [points.gap_low[at], points.gap_high[at], points.gap[at]];
  const interval = low === null ? "" : `${low.toFixed(4)} to ${high?.toFixed(4) ?? "no upper limit"}, ${points.status[at] === "exact" ? "exact" : "unproven"}`;
  const fork = (points.position[at] ?? 0) + points.fork[at] + 1;
  const cellRows = columns.map(({ name, cells }) => [name, cells[at]]);
  const odds = points.odds?.[at];
  const rows = [
    ["Prompt", points.prompt[at]],
    ...cellRows.splice(0, state.panel.leading ?? 0),
    ["Answer", points.answer[at]],
    ...(points.flips?.[at] ? flipRows(points.flips[at]) : []),
    ["Response up to its weakest point", points.lead_in[at]],
    [`Answers, with the leader ${odds?.leader}`, odds && oddsBars(odds)],
    ["Probability of being right", odds?.right],
    [odds ? "Example of the leader" : "Best response", points.best[at] !== null && response(at, "best")],
    [odds ? "Example of the second" : "Runner-up", points.runner_up[at] !== null && response(at, "runner_up")],
    ["They part at", points.fork[at] !== null && `token ${fork}: "${points.fork_best[at]}" or "${points.fork_runner_up[at]}"`],
    ["Answers", !odds && points.runner_up_key[at] !== null && `"${points.best_key[at]}" or "${points.runner_up_key[at]}"`],
    ["Interval of the true gap", interval],
    ["Margin of the target", points.margin[at]?.toFixed(4)],
    ["Note", points.note[at]],
    ...cellRows,
  ];
  $("detail").replaceChildren(
    element("h2", {}, gap === null ? "No gap" : gapText(at) === "tie" ? "A tie" : `Gap ${gapText(at)}`),
    element("p", { className: "quiet" }, dot(SIDES[side(at)]), `${side(at)} · ${gap === null ? "" : `Φ = ${short(gap ** 2)} · `}#${points.index[at]}`),
    element("dl", {}, ...rows.filter(([, value]) => value).flatMap(([name, value]) => [element("dt", {}, name), element("dd", { className: "text" }, value)])),
  );
}
