// The card, with all that is known about one prompt.

const TOKEN_GAPS = [0.1, 0.5, 2]; // A traced token's colour goes by the first that its gap is under.

// A response, with the token marked where it parts from the runner-up.
function response(at, which) {
  const { points } = panel();
  const [text, token] = [points[which]?.[at], points[`fork_${which}`]?.[at]];
  if (typeof text !== "string") return null;
  const start = (points.fork_prefix?.[at] ?? "").replace(/\ufffd+$/, "").length;
  const parts = token ? [text.slice(0, start), element("mark", {}, text.slice(start, start + token.length)), text.slice(start + token.length)] : [text];
  return element("div", { className: `response ${which}` }, ...parts);
}

// A whole response, with each token coloured by its gap, and the weakest marked with the runner-up.
function traceRows({ tokens, weakest, answer }) {
  const token = ([text, gap, rival], at) => {
    const title = gap === null ? "no rival" : `gap ${gap.toFixed(3)}: ${timesAsLikely(gap)}. Rival: "${rival}"`;
    const className = `effect-${gap === null ? 0 : TOKEN_GAPS.findIndex((limit) => gap < limit) + 1}`;
    if (at !== weakest) return [element("span", { className, title }, text)];
    return [element("mark", { className: `${className} weakest`, title }, text), element("span", { className: "rival" }, rival)];
  };
  const keys = TOKEN_GAPS.flatMap((limit, at) => [" ", element("span", { className: `effect-${at + 1}` }, `under ${limit} (${ratio(limit)}×)`)]);
  const [text, , rival] = tokens[weakest] ?? [];
  return [
    ["Weakest token", text !== undefined && `Token ${count(weakest + 1)} of ${count(tokens.length)}: "${text}", against "${rival}"`],
    ["Response", element("div", { className: "response", id: "trace" }, ...tokens.flatMap(token)), quiet("A token's gap, in nats:", ...keys)],
    ["Answer", answer],
  ];
}

// Each answer's probability as a bar, over its statistical interval and its proven one.
function oddsRows({ bars, rest, leader, right }) {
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
  return [[`Answers. First place is ${leader}.`, null, legend, ...rows, quiet(rest)], ["Probability of being right", right]];
}

// The edited prompt with both answers, and the words by their effect.
function flipRows({ answer, pieces, gives, edits, tried, levels, words }) {
  const piece = ([text, edited]) => (edited ? element("mark", { className: text ? "edit" : "edit removal" }, text.replaceAll("\n", "↵\n")) : text);
  const word = ([text, effect, rank]) => [element("span", { className: `effect-${rank}`, title: effect === null ? "not tried" : `${effect.toFixed(2)} nats` }, text), " "];
  const keys = levels.flatMap((name, at) => [" ", element("span", { className: `effect-${at + 1}` }, name)]);
  return [
    ["Answer", answer],
    ["The flip", gives && element("div", { className: "response", id: "flip" }, ...pieces.map(piece))],
    ["It gives", gives],
    ["Edits", edits],
    ["Tried", tried],
    words.length ? ["Words", element("p", { id: "words" }, ...words.flatMap(word)), quiet("An edit there takes this much of the gap:", ...keys)] : [],
  ];
}

function raceRows(at) {
  const { points, whose = "" } = panel();
  const [fork, key, rivalKey] = ["fork", "best_key", "runner_up_key"].map((name) => points[name]?.[at] ?? null);
  const [best, runnerUp] = points.odds ? ["Example of the leader", "Example of the second"] : ["Best response", "Runner-up"];
  return [
    [best + whose, response(at, "best")],
    [runnerUp + whose, response(at, "runner_up")],
    ["They part at", fork !== null && !points.odds && `token ${fork + 1}: "${points.fork_best[at]}" or "${points.fork_runner_up[at]}"`],
    ["Answers", rivalKey !== null && !points.odds && `"${key}" or "${rivalKey}"`],
  ];
}

// Each row is a name, a text that may be long, and any further elements.
function cardRows(at) {
  const { points, columns, whose = "" } = panel();
  const [low, high] = [points.gap_low[at], points.gap_high[at]];
  const cells = (wanted) => columns.filter(wanted).map(({ name, cells: values }) => [name, values[at]]);
  const [odds, flip, trace] = ["odds", "flips", "traces"].map((name) => points[name]?.[at]);
  return [
    ["Prompt", ownPart(at)],
    ["Thought", points.thought?.[at]],
    ...cells(({ main }) => main && whose),
    ...(odds ? oddsRows(odds) : []),
    ...(flip ? flipRows(flip) : []),
    ...(trace ? traceRows(trace) : raceRows(at)),
    ["The true gap is certainly", low !== null && (points.status[at] === "exact" ? `${low.toFixed(4)}, proven` : `${low.toFixed(4)} to ${high?.toFixed(4) ?? "no upper limit"}`)],
    ["Note", points.note?.[at]],
    ...cells(({ main }) => !main),
    ["The whole prompt", ownPart(at) !== points.prompt[at] && points.prompt[at]],
  ].filter(([, text, ...more]) => text || more.length);
}

function drawCard() {
  const [at, { points, tolerance, rivals, whose = "" }] = [view.current, panel()];
  if (at === null) {
    $("card").replaceChildren(quiet("Nothing matches."));
    return;
  }
  const gap = points.gap[at];
  const [sideName, colour] = SIDES.get(side(at));
  const title = gap === null ? "No gap" : gap < tolerance ? "A tie" : timesAsLikely(gap);
  const meaning = gap === null ? "" : `The ${rivals}${whose} against its closest rival: a gap of ${gap.toFixed(4)} nats, and Φ = gap² = ${short(gap ** 2)}.`;
  const described = ([name, text, ...more]) => [element("dt", {}, name), element("dd", {}, ...(text ? [foldable(text)] : []), ...more)];
  $("card").replaceChildren(
    element("h2", {}, title),
    quiet(dot(colour), `#${points.index[at]}, ${sideName}. ${meaning}`),
    element("dl", {}, ...cardRows(at).flatMap(described)),
  );
  $("detail").scrollTop = 0;
}
