// The points of the flat view, on a canvas over the figure. With tens of thousands, that opens a second
// sooner than Plotly's own WebGL markers, and needs no WebGL.

const REACH = 24; // How near the pointer must be, in pixels.
const ANCHOR_REACH = 14; // Within this, an anchor wins over the blends around it.

// From a point to its place on the stage, or to null where it has none or is zoomed out of view.
function locator() {
  const { xaxis, yaxis } = $("plot")._fullLayout;
  const { x, y } = panel().points;
  return (at) => {
    if (isRelief() || !xaxis || x[at] === null || y[at] === null) return null;
    const [across, down] = [xaxis.l2p(x[at]), yaxis.l2p(y[at])];
    const inside = across > -1 && down > -1 && across < xaxis._length + 1 && down < yaxis._length + 1;
    return inside ? [xaxis._offset + across, yaxis._offset + down] : null;
  };
}

function drawPoints() {
  const [canvas, place, { points, square, kind, anchors = [] }] = [$("points"), locator(), panel()];
  Object.assign(canvas, { width: canvas.clientWidth * devicePixelRatio, height: canvas.clientHeight * devicePixelRatio });
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  // Points would cover the regions' borders and names, so there they show only when they are asked about.
  const onlyUnproven = kind === "regions" && colourColumn().name === panel().colour && view.order.length === points.x.length;
  const lettered = new Set(anchors.map(([at]) => at)); // A point would hide its anchor's letter.
  const radius = square ? 1.8 : Math.min(4.5, Math.max(1, canvas.clientHeight / 8 / Math.sqrt(view.order.length)));
  Object.assign(pen, { strokeStyle: INK, lineWidth: 0.8 });
  for (const [, colour, places] of view.groups) {
    pen.fillStyle = colour;
    for (const at of places) {
      const [spot, proven] = [place(at), points.status[at] === "exact"];
      if (!spot || (proven && onlyUnproven) || lettered.has(at)) continue;
      const [x, y] = spot;
      if (proven && radius < 1.5) {
        pen.fillRect(x - radius, y - radius, 2 * radius, 2 * radius);
        continue;
      }
      pen.beginPath();
      if (proven) pen.arc(x, y, radius, 0, 2 * Math.PI);
      else for (const [dx, dy] of [[0, -1], [1, 0], [0, 1], [-1, 0], [0, -1]]) pen.lineTo(x + 1.4 * radius * dx, y + 1.4 * radius * dy);
      pen.fill();
      if (radius >= 1.5) pen.stroke();
    }
  }
  const chosen = view.current !== null && place(view.current);
  for (const [strokeStyle, lineWidth] of chosen ? [["white", 5], [INK, 2.5]] : []) {
    Object.assign(pen, { strokeStyle, lineWidth }).beginPath();
    pen.arc(...chosen, 9, 0, 2 * Math.PI);
    pen.stroke();
  }
}

function pointAt(event) {
  const [box, place] = [$("stage").getBoundingClientRect(), locator()];
  const distanceTo = (at) => {
    const spot = place(at);
    return spot ? Math.hypot(box.x + spot[0] - event.clientX, box.y + spot[1] - event.clientY) : Infinity;
  };
  const anchor = panel().anchors?.find(([at]) => distanceTo(at) < ANCHOR_REACH);
  if (anchor) return anchor[0];
  let [nearest, least] = [null, REACH];
  for (const at of view.order) {
    const distance = distanceTo(at);
    if (distance < least) [nearest, least] = [at, distance];
  }
  return nearest;
}

// Mark the point under the pointer, at a place on the stage, and name it.
function drawHover(at, spot) {
  $("hover").hidden = at === null;
  if (at === null) return;
  $("hover").style.translate = `${spot[0]}px ${spot[1]}px`;
  $("hover").classList.toggle("leftwards", spot[0] > $("stage").clientWidth / 2);
  $("hover-text").textContent = `${panel().prompts[at].slice(0, 120)}\n${named("Gap")?.cell(at) ?? ""}`;
}
