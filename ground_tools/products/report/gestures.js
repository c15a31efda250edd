// Makes the map answer the pointer, fingers and the keyboard.

/** Returns the middle of the first two pointers, and the distance between them. */
function grip(fingers) {
  const [[x, y], [otherX, otherY] = [x, y]] = fingers.values();
  return { x: (x + otherX) / 2, y: (y + otherY) / 2, span: Math.hypot(x - otherX, y - otherY) };
}

/** `choose` is told of each alert that is clicked. */
function startMap(choose) {
  const fingers = new Map();  // where each pointer that is down was last
  let travel = 0;  // since the first came down; a tap has almost none
  const showPoint = event => (byId("readout").textContent = describePoint(state.x + event.offsetX / state.scale, state.y + event.offsetY / state.scale));
  canvas.onpointerdown = event => {
    travel = fingers.size ? Infinity : 0;
    fingers.set(event.pointerId, [event.offsetX, event.offsetY]);
    canvas.setPointerCapture(event.pointerId);
    showPoint(event);
  };
  canvas.onpointermove = event => {
    if (fingers.has(event.pointerId)) {
      const before = grip(fingers), after = grip(fingers.set(event.pointerId, [event.offsetX, event.offsetY]));
      travel += Math.hypot(before.x - after.x, before.y - after.y);
      pan(before.x - after.x, before.y - after.y);
      if (before.span && after.span) zoom(after.span / before.span, after.x, after.y);
    }
    showPoint(event);
  };
  canvas.onpointerup = event => {
    const index = fingers.delete(event.pointerId) && travel < 4 ? alertAt(event.offsetX, event.offsetY) : null;
    if (index !== null) choose(index);
  };
  canvas.onpointercancel = event => fingers.delete(event.pointerId);
  canvas.addEventListener("wheel", event => {
    event.preventDefault();
    const pinched = event.ctrlKey && Math.abs(event.deltaY) < 50;  // as a touchpad reports it
    zoom(Math.exp(-event.deltaY * (event.deltaMode ? 0.06 : pinched ? 0.01 : 0.002)), event.offsetX, event.offsetY);
    showPoint(event);
  }, { passive: false });
  canvas.addEventListener("keydown", event => {
    const moves = { ArrowLeft: [-80, 0], ArrowRight: [80, 0], ArrowUp: [0, -80], ArrowDown: [0, 80] };
    const zooms = { "+": 2, "=": 2, "-": 0.5 };
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key in moves) pan(...moves[event.key]);
    else if (event.key in zooms) zoom(zooms[event.key]);
    else return;
    event.preventDefault();
  });
  byId("zoom-in").onclick = () => zoom(2);
  byId("zoom-out").onclick = () => zoom(0.5);
  byId("zoom-fit").onclick = fit;
  for (const box of document.querySelectorAll(".map input")) box.onchange = redraw;
  choices(byId("views"), [...views.keys()], name => {
    state.view = views.get(name);
    byId("gate-legend").hidden = name !== "Gate mask";
    redraw();
  }).at(-1).click();
  new ResizeObserver(() => (state.fitted ? fit() : redraw())).observe(canvas);
  fit();
}
