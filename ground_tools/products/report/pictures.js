// The pictures and outlines that the map and the thumbnails share, and the thumbnails.

const THUMBNAIL_PIXELS = 32;
const THUMBNAIL_CANVAS = 256;
const backdrop = data.views.length ? data.views[0][1] : null;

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

/** Returns a function from a shape's number to its path, which is made when first needed. */
function pathsOf({ steps, rings, shapes }) {
  const corners = Int32Array.from(steps), made = [];
  for (let at = 2; at < corners.length; at++) corners[at] += corners[at - 2];
  return number => {
    if (made[number]) return made[number];
    const path = (made[number] = new Path2D());
    for (let ring = shapes[number]; ring < shapes[number + 1]; ring++) {
      path.moveTo(corners[2 * rings[ring]], corners[2 * rings[ring] + 1]);
      for (let at = rings[ring] + 1; at < rings[ring + 1]; at++) path.lineTo(corners[2 * at], corners[2 * at + 1]);
    }
    return path;
  };
}
const outlineOf = pathsOf(data.outlines), perimeterOf = pathsOf(data.perimeters), inChipOf = pathsOf(data.in_chips);

function drawOverview(target, layer) {
  const picture = image(layer.overview);
  if (picture) target.drawImage(picture, 0, 0, picture.width * layer.step, picture.height * layer.step);
}

const details = data.details.map(({ view, sheets, places }) => ({
  layer: new Map(data.views).get(view),
  sheets,
  numbers: new Map(places.map(([row, column], number) => [row * 1e5 + column, number])),
}));
/** Draws a layer at full size round the fires in a box, since its overview is blurred and may be shrunk. */
function drawDetails(target, drawn, box) {
  const { size, across } = data.cell;
  target.save();
  target.imageSmoothingEnabled = false;  // or a cell would take colour from its neighbours on the sheet
  for (const { sheets, numbers } of details.filter(({ layer }) => layer === drawn)) {
    for (let row = Math.floor(box.top / size); row * size < box.bottom; row++) {
      for (let column = Math.floor(box.left / size); column * size < box.right; column++) {
        const number = numbers.get(row * 1e5 + column);
        const sheet = number !== undefined && image(sheets[Math.floor(number / across ** 2)]);
        if (!sheet) continue;
        const [x, y] = [number % across, Math.floor(number / across) % across].map(cell => cell * size);
        const [width, height] = [data.width - column * size, data.lines - row * size].map(room => Math.min(room, size));
        target.drawImage(sheet, x, y, width, height, column * size, row * size, width, height);
      }
    }
  }
  target.restore();
}

/** What a thumbnail may show, with its caption. */
const THUMBNAILS = {
  chip: "The chip from the downlink, with this alert's own pixels outlined.",
  input: "No chip came down. This is a crop of the input, which a ground station would not have.",
  outline: "No chip came down. This is the alert's outline.",
  none: "No chip came down.",
};

function thumbnailKind(index) {
  if (alerts.chip[index] !== null) return "chip";
  if (!onMap(index)) return "none";
  const small = Math.max(alerts.width[index], alerts.height[index]) + 4 < THUMBNAIL_PIXELS;
  return backdrop && (kinds[index] !== "scar" || small) ? "input" : "outline";
}

function thumbnail(index) {
  const kind = thumbnailKind(index), framed = element("figure", "", { title: THUMBNAILS[kind] });
  const picture = element("canvas", "", { "data-alert": index, role: "img", "aria-label": THUMBNAILS[kind] });
  framed.append(picture, element("figcaption", kind === "none" ? "no chip" : kind));
  drawThumbnail(picture);
  return framed;
}

function drawThumbnail(picture) {
  const index = +picture.dataset.alert, kind = thumbnailKind(index), target = picture.getContext("2d");
  const show = (left, top, side) => {
    picture.width = picture.height = THUMBNAIL_CANVAS;
    target.imageSmoothingEnabled = false;
    target.scale(THUMBNAIL_CANVAS / side, THUMBNAIL_CANVAS / side);
    target.translate(-left, -top);
    return { left, top, right: left + side, bottom: top + side };
  };
  if (kind === "chip") {
    const [address, , , width, height] = data.chips[alerts.chip[index]], box = show(0, 0, Math.max(width, height));
    if (image(address)) target.drawImage(image(address), 0, 0);
    drawRound(target, inChipOf(index), box);
  } else if (kind === "input") {
    const box = show(alerts.column[index] - THUMBNAIL_PIXELS / 2, alerts.line[index] - THUMBNAIL_PIXELS / 2, THUMBNAIL_PIXELS);
    drawOverview(target, backdrop);
    drawDetails(target, backdrop, box);
    drawRound(target, outlineOf(index), box);
  } else if (kind === "outline") {
    const side = Math.max(alerts.width[index] + 4, alerts.height[index] + 4, THUMBNAIL_PIXELS);
    show(alerts.left[index] + (alerts.width[index] - side) / 2, alerts.top[index] + (alerts.height[index] - side) / 2, side);
    target.fillStyle = COLOURS[kinds[index]];
    target.fill(outlineOf(index), "evenodd");
  }
}

/** Draws a line just outside a shape, so that it hides none of the shape's own pixels. */
function drawRound(target, shape, { left, top, right, bottom }) {
  const outside = new Path2D(shape);
  outside.rect(left, top, right - left, bottom - top);
  target.clip(outside, "evenodd");
  target.strokeStyle = "#fff";
  target.lineWidth = 0.75;
  target.lineCap = "square";
  target.stroke(shape);
}
