// Fills the tables of incidents and alerts, and ties them to the map.

const RANKS = { likely: 0, fire: 0, possible: 1, unconfirmed: 2, scar: 3 };
const everyIncident = incidents.id.map((_, number) => number);
const incidentKinds = everyIncident.map(number => (incidents.confirmed[number] ? incidents.tier[number] ?? incidents.class[number] : "unconfirmed"));
const incidentName = number => (incidents.standing[number] ? "standing source" : kindName(incidentKinds[number]));
const members = everyIncident.map(() => []);
for (const index of everyAlert) members[alerts.incident[index]].push(index);
const help = [...byId("detail").children];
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

function glintOf(number) {
  const glinting = members[number].filter(FILTERS.glint).length, all = members[number].length;
  return glinting && (glinting === all ? "may be glint" : `${count(glinting)} of ${count(all)} alerts may be glint`);
}

/** Returns a row's cells: its name in the colour of its kind, its figures, and a line of small print. */
function rowCells(name, kind, figures, small, title = "") {
  const cells = [name, ...figures].map(text => element("span", text, { role: "gridcell" }));
  cells[0].style.color = COLOURS[kind];
  return [...cells, element("small", small.filter(Boolean).join(" · "), { role: "gridcell", title })];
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
    [position(incidents.latitude[number], incidents.longitude[number]), glintOf(number), incidents.last_seen[number] && `last seen ${moment(incidents.last_seen[number])}`],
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

/** Shows some lines beside an alert's picture, where they can be seen. With no alert, nothing is chosen. */
function showDetail(index, lines) {
  const detail = byId("detail");
  detail.classList.toggle("chosen", index !== null);
  if (index === null) {
    Object.assign(state, { alert: null, incident: null });
    detail.replaceChildren(...help);
  } else {
    const text = element("div"), close = element("button", "×", { "aria-label": "Choose nothing" });
    const paragraphs = [...lines, [THUMBNAILS[thumbnailKind(index)]]].map(parts => parts.filter(Boolean).join(" · "));
    text.append(...paragraphs.filter(Boolean).map(line => element("p", line)));
    close.onclick = () => showDetail(null);
    detail.replaceChildren(thumbnail(index), text, close);
    detail.scrollIntoView({ block: "nearest" });
    const row = document.activeElement.closest(".rows .row");  // on a narrow screen, the detail may have covered it
    if (row && getComputedStyle(detail).position === "sticky") scrollBy(0, Math.max(row.getBoundingClientRect().bottom - detail.getBoundingClientRect().top, 0));
  }
  incidentTable.mark(state.incident);
  alertTable.mark(state.alert);
  redraw();
}

function latencyOf(index) {
  const seconds = name => alerts[name][index].toLocaleString("en", { minimumFractionDigits: 3 });
  const parts = data.latency_parts.filter(([name]) => alerts[name][index] !== null);
  if (alerts.latency_s[index] === null) return parts.map(([name, words]) => `${seconds(name)} s ${words}`).join(", ");
  return `${seconds("latency_s")} s = ${parts.map(([name, words]) => `${seconds(name)} ${words}`).join(" + ")}`;
}

function chooseAlert(index) {
  Object.assign(state, { alert: index, incident: alerts.incident[index] });
  const uncertainty = alerts.uncertainty_m[index] === null ? "" : ` ± ${distance(alerts.uncertainty_m[index])}`;
  showDetail(index, [
    [
      `${kindName(kinds[index])}, ${position(alerts.latitude[index], alerts.longitude[index])}${uncertainty}`,
      `line ${alerts.line[index]}, column ${alerts.column[index]}`,
      `${alerts.width[index]} × ${alerts.height[index]} pixels across`,
      data.passes.length > 1 && `in ${data.passes[alerts.pass[index]]}${alerts.pass[index] ? ", which is not on this map" : ""}`,
    ],
    [latencyOf(index)],
    explained(index),
    [`incident ${incidents.id[state.incident]}`],
  ]);
}

function chooseIncident(number) {
  const shown = members[number].filter(FILTERS[state.filter]);
  const largest = shown.reduce((best, index) => (alerts.pixels[index] > alerts.pixels[best] ? index : best));
  Object.assign(state, { alert: null, incident: number });
  goTo(members[number]);
  showDetail(largest, [
    [incidentName(number), incidents.state[number], glintOf(number), incidents.id[number]],
    [`first seen ${moment(incidents.first_seen[number])}`, `last seen ${moment(incidents.last_seen[number])}`],
    [
      incidents.area_ha[number] !== null && `${figure(incidents.area_ha[number])} ha within its ${incidents.class[number] === "fire" ? "perimeter" : "outline"}`,
      incidents.growth_ha[number] !== null && `${figure(incidents.growth_ha[number])} ha added by its last sighting`,
      !members[number].some(onMap) && "not on this map",
    ],
    [incidents.merged_from[number].length && `absorbed ${incidents.merged_from[number].slice(0, 5).join(", ")}`],
  ]);
  alertTable.reveal(alertTable.order.indexOf(largest));
}

function filter(name) {
  Object.assign(state, { filter: name, shown: everyAlert.filter(FILTERS[name]) });
  const present = [...new Set(state.shown.map(index => alerts.incident[index]))];
  byId("shown").textContent = count(state.shown.length);
  byId("incidents-shown").textContent = count(present.length);
  byId("incidents-filter").textContent = name === "all" ? "" : `of ${count(everyIncident.length)}: those with “${name}” alerts`;
  alertTable.show(state.shown);
  incidentTable.show(present);
  showDetail(null);
}

const counts = Object.fromEntries(Object.entries(FILTERS).map(([name, test]) => [name, everyAlert.filter(test).length]));
const offered = Object.keys(FILTERS).filter(name => name === "all" || (counts[name] && (name !== "not glint" || counts.glint)));
const filterButtons = choices(byId("filters"), offered, filter);
for (const button of filterButtons) button.dataset.count = count(counts[button.textContent]);
filterButtons[0].click();
startMap(chooseAlert);
