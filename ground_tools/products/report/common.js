"use strict";
// What the map and the tables share: the data, the state, and the wording of figures.

const byId = id => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const { alerts, incidents } = data;
const everyAlert = alerts.pixels.map((_, index) => index);
const COLOURS = { likely: "#ff5a3c", fire: "#ff5a3c", possible: "#ffa94d", unconfirmed: "#ffe066", scar: "#cf9bff" };
const marked = (index, mark) => alerts.marks[index].includes(mark);
const kinds = everyAlert.map(index => (marked(index, "unconfirmed") ? "unconfirmed" : alerts.tier[index] ?? alerts.class[index]));
const onMap = index => alerts.pass[index] === 0 && alerts.width[index] > 0;
/** `shown` holds the alerts that pass the filter, and `alert` and `incident` what is chosen. */
const state = { x: 0, y: 0, scale: 1, fitted: true, view: null, filter: "all", shown: everyAlert, alert: null, incident: null };

function element(tag, text = "", attributes = {}) {
  const made = document.createElement(tag);
  made.textContent = text;
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

/** Fills a container with buttons of which one is pressed. */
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

const known = format => value => (value === null ? "–" : format(value));
const count = known(value => value.toLocaleString("en"));
const figure = known(value => (value >= 1000 ? Math.round(value) : +value.toPrecision(3)).toLocaleString("en", { maximumFractionDigits: 4 }));
const duration = known(s => (s < 120 ? `${+s.toPrecision(3)} s` : s < 7200 ? `${(s / 60).toFixed(1)} min` : `${(s / 3600).toFixed(1)} h`));
const distance = metres => (metres >= 1000 ? `${figure(metres / 1000)} km` : `${figure(metres)} m`);
const moment = known(text => `${text.slice(0, 10)} ${text.slice(11, 16)} UTC`);
const kindName = kind => (kind === "fire" || kind === "scar" ? kind : `${kind} fire`);

function position(latitude, longitude, digits = 4) {
  if (latitude === null || longitude === null) return "position unknown";
  const angle = (value, sides) => `${Math.abs(value).toFixed(digits)}°\u00a0${sides[+(value < 0)]}`;
  return `${angle(latitude, "NS")}, ${angle(longitude, "EW")}`;
}
