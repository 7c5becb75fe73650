// The figure. Plotly reads tags in labels, so users' text goes through `literal`, and hovering fills the
// page's own card instead of a Plotly label.

const literal = (text) => text.replace(/[&<>]/g, (c) => ({ "&": "&amp;", "<": "&lt;", ">": "&gt;" })[c]);
const INK = "#1b2430";

// Oranges in the well and blues on the barrier. A signed scale is fixed, with 0 in the middle.
function heightScale() {
  const { top, signed } = state.panel;
  if (signed) return [[0, "#b2182b"], [0.5, "#f7f7f7"], [1, "#2166ac"]];
  const edge = Math.min(Math.max(state.level / top, 0.001), 0.999);
  return [[0, "#e8710a"], [edge, "#fde3c8"], [edge, "#dcebf7"], [1, "#1c5a96"]];
}

function heightTicks() {
  const { top, signed } = state.panel;
  const tickvals = (signed ? [-1, -0.5, 0, 0.5, 1] : [0, 0.25, 0.5, 0.75, 1]).map((share) => share * top);
  return { tickvals, ticktext: tickvals.map((height) => short(signed ? height : height ** 2)) };
}

const heightTitle = () => ({ text: state.panel.signed || "Φ" });
const heightRange = () => [state.panel.signed ? -state.panel.top : 0, state.panel.top];
const bar = (more) => ({ thickness: 10, len: 0.6, outlinewidth: 0, xpad: 4, ...more });

function regionScale() {
  const { colours } = state.panel;
  return colours.flatMap((colour, at) => [[at / colours.length, colour], [(at + 1) / colours.length, colour]]);
}

function groundTraces() {
  const { kind, terrain, points, labels, colours, borders, smooth, top } = state.panel;
  const quiet = { hoverinfo: "skip", showscale: false };
  const [low, high] = heightRange();
  const heights = { colorscale: heightScale(), showscale: true, colorbar: bar({ title: heightTitle(), ...heightTicks() }) };
  if (kind === "spans") return [{ ...quiet, x: points.x, y: points.y, mode: "lines", line: { color: INK, width: 1.2 } }];
  if (state.relief) {
    const z = (state.panel.clipped ??= terrain.z.map((row) => row.map((h) => h && Math.min(Math.max(h, low), high))));
    const lighting = { ambient: 0.85, diffuse: 0.35, specular: 0 };
    const regions = labels && { surfacecolor: labels, colorscale: regionScale(), cmin: -0.5, cmax: colours.length - 0.5, showscale: false };
    return [{ ...quiet, ...terrain, z, type: "surface", lighting, cmin: low, cmax: high, ...heights, ...regions }];
  }
  if (kind === "map") return [{ ...quiet, ...terrain, type: "heatmap", zmin: low, zmax: high, zsmooth: "fast", ...heights }];
  const edge = Math.min(state.level / top, 1);
  const veil = [[0, "rgba(255,255,255,0.55)"], [edge, "rgba(255,255,255,0.55)"], [edge, "rgba(255,255,255,0)"], [1, "rgba(255,255,255,0)"]];
  return [
    { ...quiet, ...terrain, z: labels, type: "heatmap", colorscale: regionScale(), zmin: -0.5, zmax: colours.length - 0.5 },
    { ...quiet, ...terrain, type: "heatmap", colorscale: veil, zmin: 0, zmax: top, zsmooth: smooth && "best" },
    { ...quiet, x: borders[0], y: borders[1], mode: "lines", line: { color: INK, width: 1.6 } },
  ];
}

function reliefPoints([, color, places]) {
  const { points, square } = state.panel;
  const [low, high] = heightRange();
  const size = square ? 1.5 : Math.min(4.5, Math.max(1.5, 65 / Math.sqrt(points.index.length)));
  const pick = (values) => places.map((at) => values[at]);
  const symbol = pick(points.status).map((status) => (status === "exact" ? "circle" : "diamond"));
  return {
    type: "scatter3d", mode: "markers", hoverinfo: "none", customdata: places, x: pick(points.x), y: pick(points.y),
    z: pick(points.height).map((height) => Math.min(Math.max(height ?? high, low), high) + high / 100),
    marker: { size, color, symbol, line: { color: INK, width: 0.5 } },
  };
}

function layout() {
  const { kind, axes = [], spans = [], names = [], anchors = [], square, top, terrain } = state.panel;
  const [x, y] = [0, 1].map((at) => ({
    showgrid: false, zeroline: false, automargin: true, visible: kind !== "map", constrain: "domain",
    range: [...(axes[at]?.range ?? (kind === "spans" ? [0, 1.3 * top] : [terrain.x[0], terrain.x.at(-1)]))],
    title: { text: square ? "" : literal(axes[at]?.title ?? (kind === "spans" ? "gap, nats" : "")) },
    ...(axes[at]?.ticks.length && { tickvals: axes[at].at, ticktext: axes[at].ticks.map(literal) }),
  }));
  const base = { margin: { l: 4, r: 4, t: 4, b: 4 }, showlegend: false, font: { family: "system-ui, sans-serif", color: INK }, uirevision: $("run").value };
  if (state.relief) {
    const zaxis = { title: heightTitle(), showspikes: false, ...heightTicks() };
    const [xaxis, yaxis] = [x, y].map((axis) => ({ ...axis, visible: true, showgrid: true, showspikes: false, showticklabels: kind !== "map" }));
    return { ...base, hovermode: "closest", scene: { xaxis, yaxis, zaxis, aspectratio: { x: 1, y: 1, z: 0.4 }, camera: { eye: { x: 0.6, y: -1.25, z: 0.85 }, center: { z: -0.15 } } } };
  }
  const tag = { showarrow: false, bgcolor: "rgba(255,255,255,0.85)", borderpad: 3 };
  const bands = spans.map(([x0, x1, , fillcolor]) => ({ type: "rect", layer: "below", x0, x1, yref: "paper", y0: 0, y1: 1, fillcolor, line: { width: 0 } }));
  const level = kind === "spans" ? [{ type: "line", x0: 0, x1: 1, y0: state.level, y1: state.level, line: { color: INK, width: 1, dash: "dot" } }] : [];
  return {
    ...base, xaxis: x, yaxis: { ...y, ...((kind === "map" || square) && { scaleanchor: "x" }) },
    hovermode: false, shapes: [...bands, ...level],
    annotations: [
      ...spans.filter(([from, to]) => to - from > 0.03).map(([from, to, name]) => (
        { ...tag, x: (from + to) / 2, y: 0.98, yref: "paper", yanchor: "top", textangle: to - from < 0.2 ? -90 : 0, text: literal(name) })),
      ...names.map(([x, y, name]) => ({ ...tag, x, y, text: literal(name) })),
      ...anchors.map(([x, y, text]) => ({ ...tag, x, y, text, bgcolor: INK, font: { color: "white" } })),
    ],
  };
}

function drawPlot() {
  state.groups = grouped();
  const notes = [];
  if (state.panel.points.status.includes("bounded")) notes.push("◇ unproven");
  if (state.panel.kind === "regions" && !state.relief) notes.push("Pale ground is in the well.");
  $("legend").replaceChildren(
    ...state.groups.map(([name, colour, places]) => element("li", {}, dot(colour), element("bdi", {}, name.slice(0, 40)), ` ${count(places.length)}`)),
    ...notes.map((note) => element("li", { className: "quiet" }, note)),
  );
  const config = { responsive: true, displaylogo: false, modeBarButtons: [state.relief ? ["resetCameraDefault3d", "toImage"] : ["zoom2d", "pan2d", "resetScale2d"]] };
  return Plotly.react("plot", [...groundTraces(), ...(state.relief ? state.groups.map(reliefPoints) : [])], layout(), config).then(drawPoints);
}
