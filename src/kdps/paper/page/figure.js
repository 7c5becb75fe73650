// Connects the figure and its controls to the page's state.

Object.assign(DEFAULTS, { epsilon: panels.find(({ points }) => points).epsilon, colour: "", relief: false });

const short = (number) => String(Number(number.toPrecision(3)));

figure.columns = () => (panel().points ? [strataColumn()] : []);

figure.drawPanel = () => {
  const { points, isMapFirst, kind, caption, top, compared = [] } = panel();
  $("figure").hidden = !points;
  if (!points) return;
  $("listing")[isMapFirst ? "before" : "after"]($("figure"));
  $("figure-title").textContent = kind === "map" ? "Map of the prompts" : "Where the answer changes";
  $("caption").textContent = caption;
  $("views").hidden = kind === "spans";
  $("colour").replaceChildren(...colourColumns().map(({ name }) => new Option(name)));
  $("epsilon").max = Math.max(panels[compared[1]]?.top ?? top, level());
};

figure.draw = () => {
  if (!panel().points) return;
  view.groups = grouped();
  $("colour").value = colourColumn().name;
  $("epsilon").value = level();
  $("epsilon-value").textContent = `a gap of ${short(level())} nats, ε = ${short(state.epsilon)}`;
  $("flat").ariaPressed = String(!state.relief);
  $("relief").ariaPressed = String(state.relief);
  drawWells();
  drawLegend();
  redraw();
};

function drawWells() {
  const { numbers, compared, noun } = panel();
  const wells = (of) => count(of.numbers.filter((_, at) => stratum(at, of) === "well").length);
  const counts = compared?.map((tab) => `${wells(panels[tab])} in ${panels[tab].name}`).join(", and ");
  $("wells").textContent = `In a well at ε = ${short(state.epsilon)}: ${counts ?? `${wells(panel())} of ${counted(numbers.length, noun)}`}.`;
}

// Events come faster than a large figure is drawn, so it is drawn at most once a frame.
const drawing = { isDue: false, isConnected: false, revealed: null };
function redraw() {
  if (drawing.isDue || !window.Plotly) return;
  drawing.isDue = true;
  requestAnimationFrame(async () => {
    drawing.isDue = false;
    if (!panel().points) return;
    await drawPlot();
    if (!drawing.isConnected) connectPlot();
    if (view.current !== null && view.current !== drawing.revealed) await reveal((drawing.revealed = view.current));
    ready();
  });
}

// Plotly takes longer to load than all the rest, so it comes after the text.
const startPlot = () => (panel().points ? redraw() : ready());

function connectPlot() {
  drawing.isConnected = true;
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
    if (at === null) return;
    drawing.revealed = at;
    stage.focus({ preventScroll: true });
    setTimeout(() => openCard(at), 50); // After the click that follows, which would land on the card.
  }, true);
}

const fromSlider = () => ({ epsilon: Number((Number($("epsilon").value) ** 2).toPrecision(6)) });
$("colour").addEventListener("change", () => update({ colour: $("colour").value }));
$("epsilon").addEventListener("input", () => update(fromSlider(), "later")); // Browsers limit how often the URL may change.
$("epsilon").addEventListener("change", () => update(fromSlider()));
$("flat").addEventListener("click", () => update({ relief: false }));
$("relief").addEventListener("click", () => update({ relief: true }));
$("move").addEventListener("click", () => ($("move").ariaPressed = String($("stage").classList.toggle("movable"))));
