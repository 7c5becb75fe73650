// Connects the controls, the findings, the table, the card and the figure to the state.

// Change the state, and show it. While the slider is dragged, the URL waits: browsers limit how often it may change.
function update(changes, { isFinal = true } = {}) {
  const before = [state.run, view.current, state.epsilon].join();
  const isNewPanel = changes.run !== undefined;
  Object.assign(state, changes);
  derive();
  if (isFinal) writeUrl(isNewPanel);
  if (isNewPanel) drawPanel();
  drawControls();
  drawCloseness();
  drawTable();
  drawLegend();
  if (isNewPanel || before !== [state.run, view.current, state.epsilon].join()) drawCard();
  redraw();
}

// Events come faster than a large figure is drawn, so it is drawn at most once a frame.
const drawing = { isDue: false, toReveal: null };
function redraw() {
  if (drawing.isDue || !document.body.dataset.ready) return;
  drawing.isDue = true;
  requestAnimationFrame(async () => {
    const { toReveal } = drawing;
    Object.assign(drawing, { isDue: false, toReveal: null });
    await drawPlot();
    if (toReveal !== null) await reveal(toReveal);
  });
}

function select(at, { isOnMap = false } = {}) {
  drawing.toReveal = isOnMap ? null : at;
  update({ selected: panel().points.index[at], ...(view.order.includes(at) ? { page: pageOf(at) } : { search: "" }) });
  $("detail").classList.add("open");
}

// Another run keeps the selection if it has that prompt, under whatever number.
function openRun(run) {
  const { prompt, index } = panel().points;
  const [text, others] = [prompt[index.indexOf(state.selected)], panels[run].points];
  const same = others.index.indexOf(state.selected);
  const at = others.prompt[same] === text ? same : others.prompt.indexOf(text);
  update({ run, selected: others.index[at] ?? -1, sort: "", descending: false, colour: "" });
  update({ page: pageOf(view.current) });
}

function drawPanel() {
  const { subject, heading: title, findings, warnings, tiles, settings, isMapFirst, kind } = panel();
  document.title = `${subject}: ${title}`;
  $("eyebrow").textContent = `kdps · ${subject}`;
  for (const name of ["heading", "method", "caption", "rivals"]) $(name).textContent = panel()[name];
  $("tiles").replaceChildren(...pairs(tiles));
  $("settings").replaceChildren(...pairs(settings));
  $("findings").replaceChildren(
    ...findings.map((line) => element("li", {}, line)),
    ...warnings.map((line) => element("li", { className: "warning" }, line)),
  );
  $("parts").append(...(isMapFirst ? [$("figure"), $("listing")] : [$("listing"), $("figure")]));
  $("figure-title").textContent = kind === "map" ? "Map of the prompts" : "Where the answer changes";
  $("estimates").hidden = !panel().points.status.includes("bounded");
  $("views").hidden = kind === "spans";
  $("colour").replaceChildren(...view.columns.filter(({ cells, classes, isPrompt }) => !isPrompt && (cells || classes)).slice(1).map(({ name }) => new Option(name)));
  const verdicts = verdictColumn();
  $("verdict-field").hidden = !verdicts;
  $("verdict").replaceChildren(new Option("all", ""), ...(verdicts?.classes ?? []).map(([name]) => new Option(name)));
  $("epsilon").max = Math.max(panels[panel().base ?? state.run].top, level());
}

function drawControls() {
  [...$("runs").children].forEach((button, at) => (button.ariaPressed = String(at === state.run)));
  if ($("search").value !== state.search) $("search").value = state.search;
  $("verdict").value = state.verdict;
  $("colour").value = colourColumn().name;
  $("epsilon").value = level();
  $("epsilon-value").textContent = `${short(level())} nats (${ratio(level())}×, ε = ${short(state.epsilon)})`;
  $("flat").ariaPressed = String(!state.relief);
  $("relief").ariaPressed = String(state.relief);
}

// How many prompts are close to changing, at the one ε of the page.
function drawCloseness() {
  const { points, compared, noun } = panel();
  const tally = (of, wanted) => of.points.index.filter((_, at) => side(at, of) === wanted).length;
  const [close, open] = [tally(panel(), "well"), tally(panel(), "undecided")];
  const counts = compared
    ? compared.map((run) => `${count(tally(panels[run], "well"))} in ${panels[run].name}`).join(", and ")
    : `${count(close)} of ${counted(points.index.length, noun)}${open ? `, with ${count(open)} more undecided` : ""}`;
  $("closeness").textContent = `Close to changing the answer: ${counts}. Close means that it is under ${timesAsLikely(level())} as the runner-up, `
    + `a gap under ${short(level())} nats. The paper behind kdps calls that a well, at ε = ${short(state.epsilon)}.`;
}

function connectControls() {
  const on = (id, type, listener) => $(id).addEventListener(type, listener);
  const fromSlider = () => ({ epsilon: Number((Number($("epsilon").value) ** 2).toPrecision(6)) });
  $("runs").hidden = panels.length === 1;
  for (const [run, { name }] of panels.entries()) {
    $("runs").append(element("button", {}, name));
    $("runs").lastChild.addEventListener("click", () => openRun(run));
  }
  on("search", "input", () => update({ search: $("search").value, page: 0 }));
  on("verdict", "change", () => update({ verdict: $("verdict").value, page: 0 }));
  on("colour", "change", () => update({ colour: $("colour").value }));
  on("epsilon", "input", () => update(fromSlider(), { isFinal: false }));
  on("epsilon", "change", () => update(fromSlider()));
  on("flat", "click", () => update({ relief: false }));
  on("relief", "click", () => update({ relief: true }));
  on("previous", "click", () => update({ page: state.page - 1 }));
  on("next", "click", () => update({ page: state.page + 1 }));
  on("close", "click", () => $("detail").classList.remove("open"));
  addEventListener("keydown", ({ key }) => key === "Escape" && $("close").click());
  on("move", "click", () => ($("move").ariaPressed = String($("stage").classList.toggle("movable"))));
}

// Plotly takes longer to load than all the rest, so it comes after the text.
async function startPlot() {
  await drawPlot();
  const [plot, stage] = [$("plot"), $("stage")];
  const pointer = { spot: [0, 0], over: null }; // In 3-D, Plotly tells which point it is over.
  plot.on("plotly_relayout", drawPoints);
  plot.on("plotly_hover", ({ points }) => drawHover((pointer.over = points[0].customdata ?? null), pointer.spot));
  plot.on("plotly_unhover", () => drawHover((pointer.over = null)));
  stage.addEventListener("pointerleave", () => drawHover(null));
  stage.addEventListener("pointermove", (event) => {
    const box = stage.getBoundingClientRect();
    pointer.spot = [event.clientX - box.x, event.clientY - box.y];
    if (isRelief() || event.pointerType === "touch") return;
    const at = pointAt(event);
    drawHover(at, at !== null && locator()(at));
  });
  // Plotly covers the page while a button is down, so a click is told from a drag by where it ends.
  let down = null;
  addEventListener("pointerdown", (event) => (down = stage.contains(event.target) && !event.target.closest(".modebar") ? event : null), true);
  addEventListener("pointerup", (up) => {
    if (!down || Math.hypot(up.clientX - down.clientX, up.clientY - down.clientY) > 6) return;
    const at = isRelief() ? pointer.over : pointAt(up);
    if (at !== null) select(at, { isOnMap: true });
  }, true);
  document.body.dataset.ready = "true";
  redraw(); // The state may have changed meanwhile.
}

function showUrl() {
  readUrl();
  update({ run: state.run }, { isFinal: false });
  $("detail").classList.toggle("open", state.selected >= 0);
}

connectControls();
addEventListener("hashchange", showUrl);
showUrl();
