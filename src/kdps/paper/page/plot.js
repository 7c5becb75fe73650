// The figure. Plotly reads tags in labels, so users' text goes through `literal`.

const literal = (text) => text.replace(/[&<>]/g, (c) => ({ "&": "&amp;", "<": "&lt;", ">": "&gt;" })[c]);
const INK = "#1b2430";
const CAMERA = { eye: { x: 0.6, y: -1.25, z: 0.85 }, center: { x: 0, y: 0, z: -0.15 } };
const TAG = { showarrow: false, bgcolor: "rgba(255,255,255,0.85)", borderpad: 3 };
const ANCHOR = { ...TAG, bgcolor: INK, font: { color: "white" } };
const HEADROOM = 1.3; // A line's axis ends this far above its highest gap, for the names of its regions.
const SILENT = { hoverinfo: "skip", showscale: false };

const isRelief = () => state.relief && panel().kind !== "spans";
const heightRange = () => [panel().signed ? -panel().top : 0, panel().top];
const heightTitle = () => ({ text: panel().signed || "gap, nats" });

function clipped(height) {
  const [low, high] = heightRange();
  return height === null ? null : Math.min(Math.max(height, low), high);
}

// Dark is near the boundary, as in the pictures, with a step where the well ends. A signed scale is fixed, with 0 in the middle.
function heightColours() {
  const { top, signed } = panel();
  const edge = Math.min(Math.max(level() / top, 0.001), 0.999);
  const colorscale = signed ? [[0, "#b2182b"], [0.5, "#f7f7f7"], [1, "#2166ac"]] : [[0, "#081d58"], [edge, "#225ea8"], [edge, "#41b6c4"], [1, "#ffffd9"]];
  return { colorscale, showscale: true, colorbar: { thickness: 10, len: 0.6, outlinewidth: 0, xpad: 4, title: heightTitle() } };
}

function flatGround() {
  const { kind, terrain, labels, colours, borders, smooth, top } = panel();
  const [zmin, zmax] = heightRange();
  if (kind === "spans") return [{ ...SILENT, ...panel().curve, mode: "lines", line: { color: INK, width: 1.2 } }];
  const lines = { ...SILENT, x: borders[0], y: borders[1], mode: "lines", line: { color: INK, width: 1.6 } };
  if (kind === "map") return [{ ...SILENT, ...terrain, type: "heatmap", zmin, zmax, zsmooth: "fast", ...heightColours() }, lines];
  const regions = colours.flatMap((colour, at) => [[at / colours.length, colour], [(at + 1) / colours.length, colour]]);
  const [edge, dark, clear] = [Math.min(level() / top, 1), "rgba(8,29,88,0.25)", "rgba(8,29,88,0)"];
  return [
    { ...SILENT, ...terrain, z: labels, type: "heatmap", colorscale: regions, zmin: -0.5, zmax: colours.length - 0.5 },
    { ...SILENT, ...terrain, type: "heatmap", colorscale: [[0, dark], [edge, dark], [edge, clear], [1, clear]], zmin, zmax, zsmooth: smooth && "best" },
    lines,
  ];
}

function reliefGround() {
  const { terrain, labels } = panel();
  const [cmin, cmax] = heightRange();
  const lighting = { ambient: 0.85, diffuse: 0.35, specular: 0 };
  panel().relief ??= labels ? regionMesh() : { ...terrain, z: terrain.z.map((heights) => heights.map(clipped)), type: "surface" };
  return { ...SILENT, ...panel().relief, lighting, ...(!labels && { cmin, cmax, ...heightColours() }) };
}

// Triangles with a colour each. A surface would run through other answers' colours between two regions.
function regionMesh() {
  const { terrain: { x, y, z }, labels, colours } = panel();
  const corners = y.slice(1).flatMap((_, up) => x.slice(1).flatMap((__, across) => {
    const at = up * x.length + across;
    return [[at, at + 1, at + x.length], [at + x.length + 1, at + x.length, at + 1]];
  }));
  const [i, j, k] = [0, 1, 2].map((which) => corners.map((each) => each[which]));
  const flat = labels.flat();
  return { type: "mesh3d", x: y.flatMap(() => x), y: y.flatMap((up) => x.map(() => up)), z: z.flat().map(clipped), i, j, k, facecolor: i.map((at) => colours[flat[at]]) };
}

function reliefPoints(places, marker) {
  const { points, top } = panel();
  const pick = (values) => places.map((at) => values[at]);
  const z = pick(points.height).map((height) => clipped(height ?? top) + top / 100);
  return { type: "scatter3d", mode: "markers", hoverinfo: "none", customdata: places, x: pick(points.x), y: pick(points.y), z, marker };
}

function reliefTraces() {
  const { points, square, top } = panel();
  const size = square ? 1.5 : Math.min(4.5, Math.max(1.5, 65 / Math.sqrt(points.x.length)));
  const groups = view.groups.map(([, color, places]) => {
    const symbol = places.map((at) => (points.status[at] === "exact" ? "circle" : "diamond"));
    return reliefPoints(places, { size, color, symbol, line: { color: INK, width: 0.5 } });
  });
  if (view.current === null) return [reliefGround(), ...groups];
  // The pin reaches above every hill, so that no hill hides the selected point.
  const pin = reliefPoints([view.current, view.current], { size: [14, 18], color: INK, symbol: ["circle-open", "circle"] });
  return [reliefGround(), ...groups, { ...pin, name: "selected", z: [pin.z[0], 1.15 * top], mode: "lines+markers", line: { color: INK, width: 4 } }];
}

function axesOf({ kind, axes = [], square, top, terrain }) {
  return [0, 1].map((at) => ({
    showgrid: false, zeroline: false, automargin: true, visible: kind !== "map", constrain: "domain",
    range: [...(axes[at]?.range ?? (kind === "spans" ? [0, HEADROOM * top] : [terrain.x[0], terrain.x.at(-1)]))],
    title: { text: square ? "" : literal(axes[at]?.title ?? (kind === "spans" ? "gap, nats" : "")) },
    ...(axes[at]?.ticks.length && { tickvals: axes[at].at, ticktext: axes[at].ticks.map(literal) }),
  }));
}

// The names of the regions, and of the anchors.
function labelsOf({ names = [], anchors = [], points }) {
  return [
    ...names.map(([x, y, z, name]) => ({ ...TAG, x, y, z, text: literal(name) })),
    ...anchors.map(([at, text]) => ({ ...ANCHOR, x: points.x[at], y: points.y[at], z: clipped(points.height[at] ?? 0), text })),
  ];
}

function layout() {
  const { kind, spans = [], square } = panel();
  const [x, y] = axesOf(panel());
  const base = { margin: { l: 12, r: 12, t: 4, b: 4 }, showlegend: false, font: { family: "system-ui, sans-serif", color: INK }, uirevision: `tab ${state.tab}` };
  if (isRelief()) {
    const [xaxis, yaxis] = [x, y].map((axis) => ({ ...axis, visible: true, showgrid: true, showspikes: false, showticklabels: kind !== "map" }));
    const zaxis = { title: heightTitle(), showspikes: false };
    const scene = { xaxis, yaxis, zaxis, aspectratio: { x: 1, y: 1, z: 0.4 }, camera: structuredClone(CAMERA), annotations: labelsOf(panel()) };
    return { ...base, hovermode: "closest", scene };
  }
  const bands = spans.map(([x0, x1, , fillcolor]) => ({ type: "rect", layer: "below", x0, x1, yref: "paper", y0: 0, y1: 1, fillcolor, line: { width: 0 } }));
  const limit = kind === "spans" ? [{ type: "line", x0: 0, x1: 1, y0: level(), y1: level(), line: { color: INK, width: 1, dash: "dot" } }] : [];
  const spanNames = spans.filter(([from, to]) => to - from > 0.03).map(([from, to, name]) => (
    { ...TAG, x: (from + to) / 2, y: 0.98, yref: "paper", yanchor: "top", textangle: to - from < 0.2 ? -90 : 0, text: literal(name) }));
  return {
    ...base, xaxis: x, yaxis: { ...y, ...((kind === "map" || square) && { scaleanchor: "x" }) },
    hovermode: false, shapes: [...bands, ...limit], annotations: [...spanNames, ...labelsOf(panel())],
  };
}

function drawLegend() {
  const { kind, points, columns, colour } = panel();
  const entry = (name, fill, ...rest) => element("li", {}, dot(fill), element("bdi", {}, name.slice(0, 60)), ...rest);
  // A boundary's ground always has the answers' colours, whatever colours its points.
  const ground = kind === "map" ? [] : columns.find(({ name }) => name === colour).classes;
  const isByGround = ground.length && colourColumn().name === colour;
  $("ground").replaceChildren(...ground.map(([name, fill]) => entry(name || "(empty)", fill)));
  const notes = [];
  if (points.status.includes("bounded")) notes.push("◇ The gap is an estimate.");
  if (kind === "regions" && !isRelief()) notes.push("Darker ground is close to changing.");
  if (kind === "spans" && level() < HEADROOM * panel().top) notes.push("Under the dotted line, the answer is close to changing.");
  $("legend").replaceChildren(
    ...(isByGround ? [] : view.groups.map(([name, fill, places]) => entry(name, fill, ` ${count(places.length)}`))),
    ...notes.map((note) => element("li", { className: "quiet" }, note)),
  );
}

async function drawPlot() {
  const buttons = isRelief() ? ["resetCameraDefault3d", "toImage"] : ["zoom2d", "pan2d", "resetScale2d"];
  await Plotly.react("plot", isRelief() ? reliefTraces() : flatGround(), layout(), { responsive: true, displaylogo: false, modeBarButtons: [buttons] });
  drawPoints();
}

// Bring a point into view: move a zoomed map to it, or a moved camera back.
async function reveal(at) {
  const [{ xaxis, yaxis }, { x, y }] = [$("plot")._fullLayout, panel().points];
  const around = (centre, [from, to]) => [centre - (to - from) / 2, centre + (to - from) / 2];
  if (isRelief()) await Plotly.relayout("plot", { "scene.camera": structuredClone(CAMERA) });
  else if (x[at] !== null && y[at] !== null && !locator()(at)) {
    await Plotly.relayout("plot", { "xaxis.range": around(x[at], xaxis.range), "yaxis.range": around(y[at], yaxis.range) });
  }
}
