// Connects the controls, the figure and the table.

const pairs = (entries) => entries.map(([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value)));

// Events come faster than a large figure is drawn, so it is drawn at most once a frame.
let drawing = false;
function redraw() {
  if (drawing || !window.Plotly) return;
  drawing = true;
  requestAnimationFrame(() => {
    drawing = false;
    drawPlot();
  });
}

function select(at, fromTable) {
  state.selected = at;
  if (!fromTable) table.page = Math.max(0, Math.floor(table.order.indexOf(at) / PAGE));
  drawDetail(at);
  drawTable();
  if (window.Plotly) drawPoints();
  if (fromTable) $("detail").scrollIntoView({ block: "nearest" });
}

function filter() {
  state.matches = search($("search").value);
  sortTable();
  state.selected = table.order[0] ?? null;
  drawDetail(state.selected);
  drawTable();
}

function setLevel(level) {
  state.level = level;
  $("epsilon-value").textContent = `${short(level ** 2)} (gap ${short(level)})`;
}

function setRelief(relief) {
  state.relief = relief;
  $("flat").ariaPressed = String(!relief);
  $("relief").ariaPressed = String(relief);
}

function openPanel(panel) {
  // A comparison's own columns lead, and the first of them, the verdict, sorts and colours its points.
  Object.assign(state, { panel, colour: panel.leading ? "0" : "side" });
  Object.assign(table, { by: tableColumns().findIndex(({ title }) => title === (panel.leading ? "Verdict" : "Gap")), descending: false });
  const { subject } = panel;
  document.title = `${subject} of ${panel.model}`;
  $("eyebrow").textContent = `kdps · ${subject}`;
  for (const name of ["model", "method", "caption", "rivals"]) $(name).textContent = panel[name];
  $("tiles").replaceChildren(...pairs(panel.tiles));
  $("settings").replaceChildren(...pairs(panel.settings));
  $("findings-card").hidden = !panel.findings;
  $("findings").replaceChildren(...(panel.findings ?? []).map((line) => element("li", {}, line)));
  $("views").hidden = panel.kind === "spans";
  const own = [["side of ε", "side"], ["proof", "status"], ["best response", "best"]];
  $("colour").replaceChildren(...[...own, ...panel.columns.map(({ name }, at) => [name, at])].map(([name, value]) => new Option(name, value)));
  $("colour").value = state.colour;
  const level = Math.sqrt(panel.epsilon ?? Number(((panel.top / 6) ** 2).toPrecision(1)));
  Object.assign($("epsilon"), { max: Math.max(panel.top, level), value: level });
  setLevel(level);
  filter();
}

$("run-field").hidden = panels.length === 1;
$("run").append(...panels.map(({ name }, at) => new Option(name, at)));
$("run").onchange = () => (openPanel(panels[$("run").value]), redraw());
$("search").oninput = () => (filter(), redraw());
$("colour").onchange = () => ((state.colour = $("colour").value), redraw());
$("epsilon").oninput = () => (setLevel(Number($("epsilon").value)), drawDetail(state.selected), drawTable(), redraw());
$("flat").onclick = () => (setRelief(false), redraw());
$("relief").onclick = () => (setRelief(true), redraw());
$("previous").onclick = () => (table.page--, drawTable());
$("next").onclick = () => (table.page++, drawTable());

openPanel(panels[0]);

// Plotly takes longer to load than all the rest, so it comes after the text.
async function startPlot() {
  await drawPlot();
  const plot = $("plot");
  plot.on("plotly_relayout", drawPoints);
  plot.onpointermove = (event) => state.relief || drawDetail(pointAt(event) ?? state.selected);
  plot.onpointerleave = () => drawDetail(state.selected);
  // Plotly covers the page while a button is down, so a click is told from a drag by where it ends.
  plot.addEventListener("pointerdown", (down) => addEventListener("pointerup", (up) => {
    const at = Math.hypot(up.clientX - down.clientX, up.clientY - down.clientY) < 6 ? pointAt(up) : null;
    if (at !== null) select(at, false);
  }, { once: true }));
  const placeOf = (event) => event.points[0].customdata;
  plot.on("plotly_hover", (event) => placeOf(event) !== undefined && drawDetail(placeOf(event)));
  plot.on("plotly_unhover", () => drawDetail(state.selected));
  plot.on("plotly_click", (event) => placeOf(event) !== undefined && select(placeOf(event), false));
  document.body.dataset.ready = "true";
}
