"use strict";
const byId = id => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const alerts = data.alerts;
const everyAlert = alerts.pixels.map((_, index) => index);
const ROW_HEIGHT = 54;
const MARKER_SPACING = 16;  // alerts closer than this on the screen share a marker
const MARKER_COLOURS = { fire: "#ff5a3c", scar: "#be78ff", unconfirmed: "#ffbe28" };
const kinds = everyAlert.map(index => (alerts.marks[index].startsWith("unconfirmed") ? "unconfirmed" : alerts.class[index]));
const state = { x: 0, y: 0, scale: 1, view: null, order: everyAlert, filter: "all", sort: "class", descending: false, chosen: null };

function element(tag, text = "", attributes = {}) {
  const made = document.createElement(tag);
  made.textContent = text;
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

function choices(container, names, choose) {
  const buttons = names.map(name => element("button", name));
  for (const button of buttons) {
    button.onclick = () => {
      for (const other of buttons) other.setAttribute("aria-pressed", other === button);
      choose(button.textContent);
    };
  }
  container.append(...buttons);
  return buttons;
}

const images = new Map();
/** Images are decoded when first needed. Until then this gives null. */
function image(address) {
  if (!images.has(address)) {
    images.set(address, null);
    const loading = new Image();
    loading.onload = () => {
      images.set(address, loading);
      redraw();
    };
    loading.src = address;
  }
  return images.get(address);
}

let drawPending = false;
function redraw() {
  if (drawPending) return;
  drawPending = true;
  requestAnimationFrame(() => {
    drawPending = false;
    drawMap();
    for (const [index, row] of rows) drawChip(row.firstChild, index);
  });
}

// The map. Its coordinates are the pass's columns and lines.

const canvas = byId("map");
const context = canvas.getContext("2d");
const backdrop = data.views.length ? data.views[0][1] : null;
const views = new Map(data.views.map(([name, layer]) => [name, { layer, shade: 0 }]));
if (data.gate) views.set("Gate mask", { layer: backdrop, shade: 0.6, mask: data.gate });
views.set("Detections", { layer: backdrop, shade: 0.3, mask: data.detected });

function drawOverview(target, layer) {
  const picture = image(layer.overview);
  if (picture) target.drawImage(picture, 0, 0, picture.width * layer.step, picture.height * layer.step);
}

function drawMask(target, layer, box, scale) {
  const size = data.tile;
  if (scale * layer.step <= 1.5 || Math.min(box.bottom, data.lines) > layer.tiled_lines) return drawOverview(target, layer);
  for (let row = Math.max(Math.floor(box.top / size), 0); row * size < box.bottom; row++) {
    for (let column = Math.max(Math.floor(box.left / size), 0); column * size < box.right; column++) {
      const tile = layer.tiles[`${row},${column}`];
      if (tile && image(tile)) target.drawImage(image(tile), column * size, row * size);
    }
  }
}

/** Draws an alert's full-size chip in its place, if it has one. */
function drawDetail(target, index) {
  const { size, across, most, sheets } = data.chips;
  const address = index < most && sheets[Math.floor(index / across ** 2)];
  if (!address || !image(address)) return;
  const [x, y] = [index % across, Math.floor(index / across) % across].map(cell => cell * size);
  target.drawImage(image(address), x, y, size, size, alerts.column[index] - size / 2, alerts.line[index] - size / 2, size, size);
}

function drawMap() {
  const ratio = window.devicePixelRatio, { x, y, scale, view } = state;
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  [canvas.width, canvas.height] = [width * ratio, height * ratio];
  const box = { left: x, top: y, right: x + width / scale, bottom: y + height / scale };
  const margin = data.chips.size;
  const visible = everyAlert.filter(index =>
    alerts.column[index] > box.left - margin && alerts.column[index] < box.right + margin &&
    alerts.line[index] > box.top - margin && alerts.line[index] < box.bottom + margin);

  context.setTransform(scale * ratio, 0, 0, scale * ratio, -x * scale * ratio, -y * scale * ratio);
  context.imageSmoothingEnabled = scale < 1;
  context.fillStyle = "#1d2a22";
  context.fillRect(0, 0, data.width, data.lines);
  if (view.layer) {
    drawOverview(context, view.layer);
    if (view.layer === backdrop && scale >= 1) for (const index of visible) drawDetail(context, index);
    context.fillStyle = `rgb(0 0 0 / ${view.shade})`;
    context.fillRect(0, 0, data.width, data.lines);
  }
  if (view.mask && byId("show-unexamined").checked) drawMask(context, data.unexamined, box, scale);
  if (view.mask) drawMask(context, view.mask, box, scale);

  context.setTransform(ratio, 0, 0, ratio, 0, 0);
  if (byId("show-markers").checked) drawMarkers(visible.filter(index => passesFilter(index) && alerts.width[index]));
  if (state.chosen !== null) {
    const index = state.chosen;
    context.strokeStyle = "#fff";
    context.lineWidth = 1.5;
    context.strokeRect((alerts.left[index] - x) * scale - 6, (alerts.top[index] - y) * scale - 6,
      alerts.width[index] * scale + 12, alerts.height[index] * scale + 12);
  }
}

const onScreen = index => [(alerts.column[index] + 0.5 - state.x) * state.scale, (alerts.line[index] + 0.5 - state.y) * state.scale];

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
    context.strokeStyle = MARKER_COLOURS[kind];
    context.stroke(path);
  }
}

const fittingScale = () => Math.min(canvas.clientWidth / data.width, canvas.clientHeight / data.lines) * 0.98;

function centre(column, line, scale) {
  Object.assign(state, { scale, fitted: false, x: column - canvas.clientWidth / scale / 2, y: line - canvas.clientHeight / scale / 2 });
  redraw();
}

function fit() {
  centre(data.width / 2, data.lines / 2, fittingScale());
  state.fitted = true;
}

function zoom(factor, x = canvas.clientWidth / 2, y = canvas.clientHeight / 2) {
  const scale = Math.min(Math.max(state.scale * factor, fittingScale() / 2), Math.max(64, fittingScale()));
  pan(x * (1 - state.scale / scale), y * (1 - state.scale / scale));
  state.scale = scale;
}

function pan(x, y) {
  state.fitted = false;
  state.x += x / state.scale;
  state.y += y / state.scale;
  redraw();
}

let drag = null;
canvas.onpointerdown = event => {
  drag = { x: event.clientX, y: event.clientY, distance: 0 };
  canvas.setPointerCapture(event.pointerId);
};
canvas.onpointermove = event => {
  const [column, line] = [state.x + event.offsetX / state.scale, state.y + event.offsetY / state.scale].map(Math.floor);
  const inside = column >= 0 && line >= 0 && column < data.width && line < data.lines;
  byId("readout").textContent = inside ? `line ${line}, column ${column}` : "";
  if (!drag) return;
  const [x, y] = [drag.x - event.clientX, drag.y - event.clientY];
  drag = { x: event.clientX, y: event.clientY, distance: drag.distance + Math.hypot(x, y) };
  pan(x, y);
};
canvas.onpointerup = event => {
  if (drag && drag.distance < 4) chooseNearest(event.offsetX, event.offsetY);
  drag = null;
};
canvas.onpointercancel = () => (drag = null);
canvas.addEventListener("wheel", event => {
  event.preventDefault();
  zoom(Math.exp(-event.deltaY * (event.deltaMode ? 0.06 : 0.002)), event.offsetX, event.offsetY);
}, { passive: false });
canvas.onkeydown = event => {
  const moves = { ArrowLeft: [-80, 0], ArrowRight: [80, 0], ArrowUp: [0, -80], ArrowDown: [0, 80] };
  const zooms = { "+": 2, "=": 2, "-": 0.5 };
  if (event.key in moves) pan(...moves[event.key]);
  else if (event.key in zooms) zoom(zooms[event.key]);
  else return;
  event.preventDefault();
};
byId("zoom-in").onclick = () => zoom(2);
byId("zoom-out").onclick = () => zoom(0.5);
byId("zoom-fit").onclick = fit;
byId("show-markers").onchange = byId("show-unexamined").onchange = redraw;

function chooseNearest(x, y) {
  let [nearest, least] = [null, Math.max(MARKER_SPACING, state.scale)];
  for (const index of state.order) {
    const [markerX, markerY] = onScreen(index), distance = Math.hypot(markerX - x, markerY - y);
    if (distance < least) [nearest, least] = [index, distance];
  }
  if (nearest === null) return;
  scroller.scrollTop = state.order.indexOf(nearest) * ROW_HEIGHT - scroller.clientHeight / 2 + ROW_HEIGHT;
  choose(nearest);
}

// The table. Only the rows in sight exist.

const scroller = byId("scroller");
const rows = new Map();
const known = format => value => (value === null ? "–" : format(value));
const duration = known(s => (s < 120 ? `${+s.toPrecision(3)} s` : s < 7200 ? `${(s / 60).toFixed(1)} min` : `${(s / 3600).toFixed(1)} h`));
const COLUMNS = [
  ["line", "Line"],
  ["class", "Class", value => value],
  ["pixels", "Pixels", value => value.toLocaleString("en")],
  ["confidence", "Score", known(value => `${value}%`)],
  ["latitude", "Position", (value, index) => (value === null ? "unknown" : `${value.toFixed(4)}\n${alerts.longitude[index].toFixed(4)}`)],
  ["frp_mw", "MW", known(value => (+value.toPrecision(3)).toLocaleString("en"))],
  ["latency_s", "To ground", duration],
];
const passesFilter = index => state.filter === "all" || kinds[index] === state.filter;

function drawChip(chip, index) {
  const size = data.chips.size, target = chip.getContext("2d");
  const [left, top] = [alerts.column[index] - size / 2, alerts.line[index] - size / 2];
  chip.width = chip.height = size;
  target.translate(-left, -top);
  if (backdrop) drawOverview(target, backdrop);
  else drawMask(target, data.detected, { left, top, right: left + size, bottom: top + size }, 2);
  drawDetail(target, index);
}

function makeRow(index) {
  const row = element("div", "", { class: "row", role: "row", tabindex: 0 });
  const cells = COLUMNS.slice(1).map(([name, , format]) => element("span", format(alerts[name][index], index), { role: "cell" }));
  cells[0].style.color = MARKER_COLOURS[kinds[index]];
  cells[0].append(element("small", alerts.marks[index], { title: alerts.marks[index] }));
  row.append(element("canvas"), ...cells);
  drawChip(row.firstChild, index);
  row.onclick = () => {
    const [width, height] = [alerts.width[index], alerts.height[index]];
    const scale = Math.min(canvas.clientWidth / (width + 60), canvas.clientHeight / (height + 60));
    if (width) centre(alerts.left[index] + width / 2, alerts.top[index] + height / 2, scale);
    choose(index);
  };
  row.onkeydown = event => event.key === "Enter" && row.click();
  return row;
}

function showRows() {
  const first = Math.max(Math.floor(scroller.scrollTop / ROW_HEIGHT) - 4, 0);
  const wanted = state.order.slice(first, first + Math.ceil(scroller.clientHeight / ROW_HEIGHT) + 8);
  for (const [index, row] of rows) {
    if (!wanted.includes(index)) rows.delete(index) && row.remove();
  }
  wanted.forEach((index, offset) => {
    if (!rows.has(index)) rows.set(index, byId("rows").appendChild(makeRow(index)));
    rows.get(index).style.top = `${(first + offset) * ROW_HEIGHT}px`;
    rows.get(index).setAttribute("aria-selected", index === state.chosen);
  });
}

function choose(index) {
  state.chosen = index;
  const delays = [["unit_delay_s", "on board"], ["contact_wait_s", "waiting for a contact"]].filter(([name]) => alerts[name][index] !== null);
  byId("detail").textContent = [
    `${kinds[index]} at line ${alerts.line[index]}, column ${alerts.column[index]}`,
    `${alerts.width[index]} × ${alerts.height[index]} pixels across`,
    ...delays.map(([name, words]) => `${duration(alerts[name][index])} ${words}`),
    alerts.marks[index],
  ].filter(Boolean).join(" · ");
  showRows();
  redraw();
}

function arrange() {
  const values = alerts[state.sort], sign = state.descending ? -1 : 1;
  const compare = (a, b) => (values[a] === null) - (values[b] === null) || sign * ((values[a] > values[b]) - (values[a] < values[b]));
  state.order = everyAlert.filter(passesFilter).sort((a, b) => compare(a, b) || alerts.pixels[b] - alerts.pixels[a]);
  COLUMNS.forEach(([name], position) => {
    const heading = byId("heading").children[position];
    if (name === state.sort) heading.setAttribute("aria-sort", state.descending ? "descending" : "ascending");
    else heading.removeAttribute("aria-sort");
  });
  byId("shown").textContent = state.order.length.toLocaleString("en");
  byId("rows").replaceChildren();
  byId("rows").style.height = `${state.order.length * ROW_HEIGHT}px`;
  rows.clear();
  scroller.scrollTop = 0;
  showRows();
  redraw();
}

for (const [name, title] of COLUMNS) {
  byId("heading").appendChild(element("button", title, { role: "columnheader" })).onclick = () => {
    Object.assign(state, { sort: name, descending: name === state.sort ? !state.descending : !["line", "class"].includes(name) });
    arrange();
  };
}
scroller.onscroll = showRows;
window.onresize = () => {
  if (state.fitted) fit();
  showRows();
  redraw();
};
choices(byId("views"), [...views.keys()], name => {
  state.view = views.get(name);
  byId("gate-legend").hidden = name !== "Gate mask";
  byId("show-unexamined").disabled = !state.view.mask;
  redraw();
}).at(-1).click();
choices(byId("filters"), ["all", ...new Set(kinds)], name => {
  state.filter = name;
  arrange();
})[0].click();
if (!everyAlert.length) byId("detail").textContent = "No alert came down.";
fit();
