// Fills the tables of incidents and alerts, and ties them to the map.

const RANKS = { likely: 0, fire: 0, possible: 1, unconfirmed: 2, scar: 3 };
const everyIncident = incidents.id.map((_, number) => number);
const incidentKinds = everyIncident.map(number => (incidents.confirmed[number] ? incidents.tier[number] ?? incidents.class[number] : "unconfirmed"));
const incidentName = number => (incidents.standing[number] ? "standing source" : kindName(incidentKinds[number]));
const alertsOf = number => everyAlert.filter(index => alerts.incident[index] === number);
const atLeast = (index, value) => (value !== null && marked(index, "saturated") ? "≥\u00a0" : "") + figure(value);
const explained = index => alerts.marks[index].map(mark => `${mark}: ${data.meanings[mark]}`);
const FILTERS = {
  all: () => true,
  fire: index => alerts.class[index] === "fire",
  likely: index => alerts.tier[index] === "likely",
  possible: index => alerts.tier[index] === "possible",
  unconfirmed: index => marked(index, "unconfirmed"),
  glint: index => marked(index, "glint"),
  "not glint": index => alerts.class[index] === "fire" && !marked(index, "glint"),
  scar: index => alerts.class[index] === "scar",
};

/** Returns a row's cells: its name in the colour of its kind, its figures, and a line of small print. */
function rowCells(name, kind, figures, small, title = "") {
  const cells = [name, ...figures].map(text => element("span", text, { role: "gridcell" }));
  cells[0].style.color = COLOURS[kind];
  return [...cells, element("small", small.filter(Boolean).join(" · "), { role: "gridcell", title })];
}

function thumbnail(index) {
  const about = alerts.chip[index] === null ? "No chip came down" : "The chip from the downlink";
  const picture = element("canvas", "", { "data-alert": index, role: "img", "aria-label": about, title: about });
  drawThumbnail(picture);
  return picture;
}

const incidentTable = new Table(byId("incident-scroller"), {
  columns: [
    ["Incident", incidentKinds.map(kind => RANKS[kind]), false],
    ["State", incidents.state, false],
    ["Alerts", incidents.alerts, true],
    ["Passes", incidents.passes, true],
    ["Area, ha", incidents.area_ha, true],
    ["MW", incidents.frp_mw, true],
  ],
  compare: (a, b) => RANKS[incidentKinds[a]] - RANKS[incidentKinds[b]] || incidents.area_ha[b] - incidents.area_ha[a],
  cells: number => rowCells(
    incidentName(number),
    incidentKinds[number],
    [incidents.state[number], count(incidents.alerts[number]), count(incidents.passes[number]), figure(incidents.area_ha[number]), figure(incidents.frp_mw[number])],
    [position(incidents.latitude[number], incidents.longitude[number]), incidents.last_seen[number] && `last seen ${moment(incidents.last_seen[number])}`],
  ),
  choose: chooseIncident,
});

const alertTable = new Table(byId("scroller"), {
  columns: [
    ["Line", alerts.line, false],
    ["Alert", kinds.map(kind => RANKS[kind]), false],
    ["Pixels", alerts.pixels, true],
    ["Area, ha", alerts.area_ha, true],
    ["Peak, K", alerts.peak_k, true],
    ["MW", alerts.frp_mw, true],
    ["Score", alerts.confidence, true],
    ["To ground", alerts.latency_s, true],
  ],
  compare: (a, b) => RANKS[kinds[a]] - RANKS[kinds[b]] || alerts.pixels[b] - alerts.pixels[a],
  cells: index => [
    thumbnail(index),
    ...rowCells(
      kindName(kinds[index]),
      kinds[index],
      [
        count(alerts.pixels[index]),
        figure(alerts.area_ha[index]),
        atLeast(index, alerts.peak_k[index]),
        atLeast(index, alerts.frp_mw[index]),
        alerts.confidence[index] === null ? "–" : `${alerts.confidence[index]}%`,
        duration(alerts.latency_s[index]),
      ],
      [position(alerts.latitude[index], alerts.longitude[index]), alerts.marks[index].join(", "), alerts.pass[index] && "another pass"],
      explained(index).join("\n"),
    ),
  ],
  choose: index => {
    goTo([index]);
    chooseAlert(index);
  },
});

function showDetail(picture, lines) {
  const text = element("div");
  text.append(...lines.map(parts => parts.filter(Boolean).join(" · ")).filter(Boolean).map(line => element("p", line)));
  byId("detail").replaceChildren(...(picture ? [picture] : []), text);
  incidentTable.mark(state.incident);
  alertTable.mark(state.alert);
  redraw();
}

function chooseAlert(index) {
  Object.assign(state, { alert: index, incident: alerts.incident[index] });
  const delays = [["unit_delay_s", "on board"], ["contact_wait_s", "waiting for a contact"], ["link_s", "on the link"]];
  const uncertainty = alerts.uncertainty_m[index] === null ? "" : ` ± ${distance(alerts.uncertainty_m[index])}`;
  showDetail(thumbnail(index), [
    [
      `${kindName(kinds[index])}, ${position(alerts.latitude[index], alerts.longitude[index])}${uncertainty}`,
      `line ${alerts.line[index]}, column ${alerts.column[index]}`,
      `${alerts.width[index]} × ${alerts.height[index]} pixels across`,
      data.passes.length > 1 && `in ${data.passes[alerts.pass[index]]}${alerts.pass[index] ? ", which is not on this map" : ""}`,
    ],
    delays.filter(([name]) => alerts[name][index] !== null).map(([name, words]) => `${duration(alerts[name][index])} ${words}`),
    explained(index),
    [`incident ${incidents.id[state.incident]}`],
  ]);
}

function chooseIncident(number) {
  const members = alertsOf(number), shown = new Set(state.shown);
  const largest = members.reduce((best, index) => (alerts.pixels[index] > alerts.pixels[best] ? index : best));
  Object.assign(state, { alert: null, incident: number });
  goTo(members);
  showDetail(thumbnail(largest), [
    [incidentName(number), incidents.state[number], incidents.id[number]],
    [`first seen ${moment(incidents.first_seen[number])}`, `last seen ${moment(incidents.last_seen[number])}`],
    [
      incidents.area_ha[number] !== null && `${figure(incidents.area_ha[number])} ha within its ${incidents.class[number] === "fire" ? "perimeter" : "outline"}`,
      incidents.growth_ha[number] !== null && `${figure(incidents.growth_ha[number])} ha added by its last sighting`,
      !members.some(onMap) && "not on this map",
    ],
    [incidents.merged_from[number].length && `absorbed ${incidents.merged_from[number].slice(0, 5).join(", ")}`],
  ]);
  if (shown.has(largest)) alertTable.reveal(alertTable.order.indexOf(largest));
}

function filter(name) {
  state.shown = everyAlert.filter(FILTERS[name]);
  const present = [...new Set(state.shown.map(index => alerts.incident[index]))];
  byId("shown").textContent = count(state.shown.length);
  byId("incidents-shown").textContent = count(present.length);
  alertTable.show(state.shown);
  incidentTable.show(present);
  redraw();
}

const counts = Object.fromEntries(Object.entries(FILTERS).map(([name, test]) => [name, everyAlert.filter(test).length]));
const offered = Object.keys(FILTERS).filter(name => name === "all" || (counts[name] && (name !== "not glint" || counts.glint)));
const filterButtons = choices(byId("filters"), offered, filter);
for (const button of filterButtons) button.dataset.count = count(counts[button.textContent]);
filterButtons[0].click();
if (!everyAlert.length) byId("detail").textContent = "No alert came down.";
startMap(chooseAlert);
