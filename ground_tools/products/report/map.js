// The map. Its coordinates are the pass's columns and lines.

const MARKER_SPACING = 16;  // alerts closer than this on the screen share a marker
const EARTH_RADIUS_M = 6371008.8;
const canvas = byId("map");
const context = canvas.getContext("2d");
const views = new Map(data.views.map(([name, layer]) => [name, { layer, shade: 0 }]));
if (data.gate) views.set("Gate mask", { layer: backdrop, shade: 0.6, mask: data.gate });
if (data.mapped_chips) views.set("Chips", { chips: true });
views.set("Detections", { layer: backdrop, shade: 0.3, chips: !backdrop, filled: true });

let drawPending = false;
function redraw() {
  if (drawPending) return;
  drawPending = true;
  requestAnimationFrame(() => {
    drawPending = false;
    drawMap();
    for (const picture of document.querySelectorAll("canvas[data-alert]")) drawThumbnail(picture);
  });
}

function drawMask(layer, box) {
  const size = data.tile;
  if (state.scale * layer.step <= 1.5 || Math.min(box.bottom, data.lines) > layer.tiled_lines) return drawOverview(context, layer);
  for (let row = Math.max(Math.floor(box.top / size), 0); row * size < box.bottom; row++) {
    for (let column = Math.max(Math.floor(box.left / size), 0); column * size < box.right; column++) {
      const tile = layer.tiles[`${row},${column}`];
      if (tile && image(tile)) context.drawImage(image(tile), column * size, row * size);
    }
  }
}

function drawMap() {
  const ratio = window.devicePixelRatio, { x, y, scale, view } = state;
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  if (!(width && height && scale)) return;  // the page is hidden
  [canvas.width, canvas.height] = [width * ratio, height * ratio];
  const box = { left: x, top: y, right: x + width / scale, bottom: y + height / scale };
  const margin = MARKER_SPACING / scale;
  const inSight = (left, top, across, down) =>
    left + across > box.left - margin && left < box.right + margin && top + down > box.top - margin && top < box.bottom + margin;
  const alertInSight = index => onMap(index) && inSight(alerts.left[index], alerts.top[index], alerts.width[index], alerts.height[index]);
  const visible = state.shown.filter(alertInSight);

  context.setTransform(scale * ratio, 0, 0, scale * ratio, -x * scale * ratio, -y * scale * ratio);
  context.imageSmoothingEnabled = scale < 1;
  context.fillStyle = "#1d2a22";
  context.fillRect(0, 0, data.width, data.lines);
  if (view.layer) {
    drawOverview(context, view.layer);
    if (scale >= 0.5) drawDetails(context, view.layer, box);
    context.fillStyle = `rgb(0 0 0 / ${view.shade})`;
    context.fillRect(0, 0, data.width, data.lines);
  }
  for (const [address, ...place] of view.chips ? data.chips.slice(0, data.mapped_chips) : []) {
    if (inSight(...place) && image(address)) context.drawImage(image(address), ...place);
  }
  if (byId("show-unexamined").checked) drawMask(data.unexamined, box);
  if (view.mask) drawMask(view.mask, box);
  if (view.filled) fillDetections(visible);
  if (byId("show-outlines").checked) drawOutlines(visible);

  context.setTransform(ratio, 0, 0, ratio, 0, 0);
  if (byId("show-markers").checked) drawMarkers(visible.filter(index => kinds[index] !== "scar" || extentOnScreen(index) < 4));
  if (state.alert !== null && onMap(state.alert)) {
    const index = state.alert;
    context.strokeStyle = "#fff";
    context.lineWidth = 1.5;
    context.strokeRect((alerts.left[index] - x) * scale - 6, (alerts.top[index] - y) * scale - 6,
      alerts.width[index] * scale + 12, alerts.height[index] * scale + 12);
  }
  drawScaleBar();
}

const onScreen = index => [(alerts.column[index] + 0.5 - state.x) * state.scale, (alerts.line[index] + 0.5 - state.y) * state.scale];
const extentOnScreen = index => Math.max(alerts.width[index], alerts.height[index]) * state.scale;

/** Fills fires, however small, and tints scars. */
function fillDetections(indices) {
  for (const index of indices.filter(index => !marked(index, "outvoted"))) {
    const scar = kinds[index] === "scar", dot = 1 / state.scale;
    context.fillStyle = scar ? "#be78ff26" : COLOURS[kinds[index]];
    if (extentOnScreen(index) > 1) context.fill(outlineOf(index), "evenodd");
    if (!scar && state.scale < 1) context.fillRect(alerts.column[index], alerts.line[index], dot, dot);
  }
}

/** Outlines scars, and draws a dashed perimeter round each fire incident. */
function drawOutlines(indices) {
  const fires = new Set();
  context.lineWidth = 1 / state.scale;
  context.strokeStyle = COLOURS.scar;
  for (const index of indices) {
    if (kinds[index] !== "scar") fires.add(alerts.incident[index]);
    else if (extentOnScreen(index) >= 2) context.stroke(outlineOf(index));
  }
  context.setLineDash([4 / state.scale, 3 / state.scale]);
  for (const number of fires) {
    if (incidents.alerts[number] === 1) continue;
    context.strokeStyle = number === state.incident ? "#fff" : "#ffd0c4";
    context.lineWidth = (number === state.incident ? 2 : 1) / state.scale;
    context.stroke(perimeterOf(number));
  }
  context.setLineDash([]);
}

function drawMarkers(indices) {
  const taken = new Set(), paths = {}, cell = MARKER_SPACING / state.scale;
  const radius = Math.max(indices.length > 2000 ? 3 : 6, state.scale);
  for (const index of indices) {
    const key = Math.floor(alerts.line[index] / cell) * 1e7 + Math.floor(alerts.column[index] / cell);
    if (taken.has(key)) continue;
    taken.add(key);
    const [x, y] = onScreen(index), path = (paths[kinds[index]] ??= new Path2D());
    path.moveTo(x + radius, y);
    path.arc(x, y, radius, 0, 2 * Math.PI);
  }
  context.lineWidth = 1.25;
  for (const [kind, path] of Object.entries(paths)) {
    context.strokeStyle = COLOURS[kind];
    context.stroke(path);
  }
}

/** Returns the unit vector from the Earth's centre to a point of the map, or null. */
function direction(column, line) {
  if (!data.positions) return null;
  const { across, directions } = data.positions;
  const [x, y] = [column / data.width, line / data.lines].map(share => share * (across - 1));
  const [left, top] = [x, y].map(value => Math.min(Math.max(Math.floor(value), 0), across - 2));
  const corners = [0, 1, across, across + 1].map(step => directions[top * across + left + step]);
  if (corners.includes(null)) return null;
  const [u, v] = [x - left, y - top], weights = [(1 - u) * (1 - v), u * (1 - v), (1 - u) * v, u * v];
  const sum = [0, 1, 2].map(axis => corners.reduce((total, corner, at) => total + corner[axis] * weights[at], 0));
  return sum.map(part => part / Math.hypot(...sum));
}

/** Returns the width of a pixel on the ground, or null. */
function pixelWidthM(column, line) {
  const [one, other] = [direction(column - 0.5, line), direction(column + 0.5, line)];
  return one && other ? Math.hypot(...one.map((part, axis) => part - other[axis])) * EARTH_RADIUS_M : data.pixel_size_m;
}

/** The bar holds from left to right, at the middle of the view. */
function drawScaleBar() {
  const within = (value, size) => Math.min(Math.max(value, 0), size);
  const column = within(state.x + canvas.clientWidth / state.scale / 2, data.width);
  const metres = pixelWidthM(column, within(state.y + canvas.clientHeight / state.scale / 2, data.lines));
  const longest = (120 / state.scale) * (metres || 1), power = 10 ** Math.floor(Math.log10(longest));
  const length = power * ([5, 2].find(step => step * power <= longest) ?? 1);
  byId("scale-bar").style.width = `${(120 * length) / longest}px`;
  byId("scale-bar").textContent = metres ? distance(length) : `${count(length)} px`;
}

function describePoint(column, line) {
  if (column < 0 || line < 0 || column >= data.width || line >= data.lines) return "";
  const pixel = `line ${Math.floor(line)}, column ${Math.floor(column)}`, vector = direction(column, line);
  if (!vector) return pixel;
  const [latitude, longitude] = [Math.asin(vector[2]), Math.atan2(vector[1], vector[0])].map(angle => (angle * 180) / Math.PI);
  return `${position(latitude, longitude, pixelWidthM(column, line) < 200 ? 4 : 2)} · ${pixel}`;
}

const fittingScale = () => Math.min(canvas.clientWidth / data.width, canvas.clientHeight / data.lines) * 0.98;

function centre(column, line, scale) {
  byId("readout").textContent = "";
  Object.assign(state, { scale, fitted: false, x: column - canvas.clientWidth / scale / 2, y: line - canvas.clientHeight / scale / 2 });
  redraw();
}

function fit() {
  centre(data.width / 2, data.lines / 2, fittingScale());
  state.fitted = true;
}

/** Moves the map to those of some alerts that are on it. */
function goTo(indices) {
  let [left, top, right, bottom] = [Infinity, Infinity, 0, 0];
  for (const index of indices.filter(onMap)) {
    [left, right] = [Math.min(left, alerts.left[index]), Math.max(right, alerts.left[index] + alerts.width[index])];
    [top, bottom] = [Math.min(top, alerts.top[index]), Math.max(bottom, alerts.top[index] + alerts.height[index])];
  }
  const scale = Math.min(canvas.clientWidth / (right - left + 60), canvas.clientHeight / (bottom - top + 60));
  if (right) centre((left + right) / 2, (top + bottom) / 2, scale);
}

function zoom(factor, x = canvas.clientWidth / 2, y = canvas.clientHeight / 2) {
  const scale = Math.min(Math.max(state.scale * factor, fittingScale() / 2), Math.max(64, fittingScale()));
  pan(x * (1 - state.scale / scale), y * (1 - state.scale / scale));
  state.scale = scale;
}

function pan(x, y) {
  byId("readout").textContent = "";
  state.fitted = false;
  state.x += x / state.scale;
  state.y += y / state.scale;
  redraw();
}

/** Returns the alert at a point of the screen: a fire there or close by, or else the scar that holds it, or null. */
function alertAt(x, y) {
  const [column, line] = [state.x + x / state.scale, state.y + y / state.scale];
  const holds = index =>
    column >= alerts.left[index] && column <= alerts.left[index] + alerts.width[index] &&
    line >= alerts.top[index] && line <= alerts.top[index] + alerts.height[index] &&
    context.isPointInPath(outlineOf(index), column, line, "evenodd");
  let [nearest, least] = [null, Math.max(MARKER_SPACING, state.scale)];
  context.resetTransform();
  for (const index of state.shown.filter(onMap)) {
    const [markerX, markerY] = onScreen(index), gap = holds(index) ? 0 : Math.hypot(markerX - x, markerY - y);
    const rank = gap + (kinds[index] === "scar" ? MARKER_SPACING / 2 : 0);
    if (rank < least) [nearest, least] = [index, rank];
  }
  return nearest;
}
