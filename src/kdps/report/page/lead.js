// The top of the page: the answer to the run's question, and the findings.

const MOST_LINKS = 5; // A finding about more prompts gets one link, which filters the table.

const pair = (name, value, className = "") => element("div", {}, element("dt", {}, name), element("dd", { className }, value));

function linksOf(prompts, place) {
  if (prompts.length <= MOST_LINKS) return prompts.flatMap((card) => [" ", link(`#${card}`, { card })]);
  if (prompts.length === panel().total) return [];
  return [" ", filterLink(`Show these ${count(prompts.length)}`, String(place))];
}

function filterLink(text, filter) {
  return link(text, { filter, search: "", page: 0, card: DEFAULTS.card }, () => {
    $("listing").scrollIntoView();
    if (view.order.length) focusRow(0, { preventScroll: true });
  });
}

// A table of figures. On a phone each cell has its column's name.
function gridOf([head, ...rows]) {
  const cell = (text, at) => {
    const made = element("td", {}, element("span", {}, text));
    made.dataset.name = visible(head[at + 1]);
    return made;
  };
  const body = rows.map(([name, ...cells]) => element("tr", {}, element("th", { scope: "row" }, name), ...cells.map(cell)));
  const names = element("tr", {}, ...head.map((name) => element("th", { scope: "col" }, name)));
  return element("div", { className: "scroll" }, element("table", { className: "grid" }, element("thead", {}, names), element("tbody", {}, ...body)));
}

function drawLead() {
  const { subject, heading, method, tiles, marks, lines, settings, charts = [], grids = [], command } = panel();
  document.title = visible(`${subject}: ${heading}`);
  for (const [id, text] of Object.entries({ eyebrow: `kdps · ${subject}`, heading, method })) $(id).textContent = visible(text);
  $("tiles").replaceChildren(...tiles.map(([value, label, tone]) => pair(label, value, tone)));
  $("counts").replaceChildren(...marks.filter(([, , , total]) => total).map(([name, , , total]) => filterLink(`${count(total)} ${name}`, name)));
  $("findings").replaceChildren(...lines.map(([spans, prompts, className], place) => element("li", { className }, ...spansOf(spans), ...linksOf(prompts, place))));
  $("more").replaceChildren(
    element("dl", { className: "charts" }, ...charts.map(partOf)),
    ...grids.map(([title, rows, note]) => element("details", {}, element("summary", {}, title), gridOf(rows), element("p", { className: "quiet" }, note))),
    element("dl", {}, ...(command ? [partOf(command)] : [])),
  );
  $("settings").replaceChildren(...settings.map(([name, value]) => partOf([name, [value]])));
}
