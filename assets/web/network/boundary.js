// A map of the model's answer over a plane of images. Pointing at it, or the arrow keys, shows that image.

const OTHER_CLASSES = ["#ff6b4a", "#8b7bff", "#ffc14d", "#e066c4", "#4aa3ff", "#c9d96a", "#b98a6a", "#6fd6e0", "#ff9ab0", "#8fa3c8"];
const MAP_MARGIN = { left: 62, bottom: 42, top: 10, right: 12 };
const MAP_PIXELS = 240; // along each side, between which the browser smooths

// With few classes, each has its own colour on every map. With many, the mistake at the path's end gets the first.
function classColours(map) {
  const isFew = Math.max(...map.classes) < OTHER_CLASSES.length;
  const others = [map.answers[stopAt(map, map.path.at(-1))], ...map.classes].filter((number) => number !== map.label);
  const colourOf = (number, rank) => OTHER_CLASSES[isFew ? (number + 5) % OTHER_CLASSES.length : rank] ?? "#7d849c";
  return new Map([...new Set(others)].map((number, rank) => [number, colourOf(number, rank)])).set(map.label, "#27b383");
}

function shareAlong(axis, value) {
  return (value - axis.low) / (axis.high - axis.low);
}

// The index of the grid's point that is nearest to this one.
function stopAt(map, [x, y]) {
  const nearest = (axis, value) => clamp(Math.round(shareAlong(axis, value) * (map.stops - 1)), 0, map.stops - 1);
  return nearest(map.y, y) * map.stops + nearest(map.x, x);
}

function pointOf(map, stop) {
  const along = (axis, index) => axis.low + ((axis.high - axis.low) * index) / (map.stops - 1);
  return [along(map.x, stop % map.stops), along(map.y, Math.floor(stop / map.stops))];
}

function valueOn(axis, value) {
  return `${Number((value * axis.scale).toFixed(Math.abs(value * axis.scale) < 10 ? 2 : 0))}${axis.unit}`.replace("-", "−");
}

// Each class's region, darker where its lead is small. The logits are interpolated between the grid's points.
function regions(map, colours) {
  const picture = new ImageData(MAP_PIXELS, MAP_PIXELS);
  const rgb = map.classes.map((number) => [1, 3, 5].map((start) => parseInt(colours.get(number).slice(start, start + 2), 16)));
  const last = map.stops - 1;
  for (let row = 0; row < MAP_PIXELS; row++) {
    for (let column = 0; column < MAP_PIXELS; column++) {
      const [x, y] = [column + 0.5, MAP_PIXELS - row - 0.5].map((pixel) => (pixel * last) / MAP_PIXELS);
      const [across, up] = [x % 1, y % 1];
      const corner = Math.floor(y) * map.stops + Math.floor(x);
      let [winner, best, second] = [0, -Infinity, -Infinity];
      map.margins.forEach((margins, index) => {
        const below = margins[corner] * (1 - across) + margins[corner + 1] * across;
        const above = margins[corner + map.stops] * (1 - across) + margins[corner + map.stops + 1] * across;
        const margin = below * (1 - up) + above * up;
        if (margin > best) [winner, best, second] = [index, margin, best];
        else second = Math.max(second, margin);
      });
      const light = 0.42 + 0.5 * Math.tanh((best - second) / 5);
      picture.data.set([...rgb[winner].map((value) => value * light), 255], 4 * (row * MAP_PIXELS + column));
    }
  }
  const canvas = new OffscreenCanvas(MAP_PIXELS, MAP_PIXELS);
  canvas.getContext("2d").putImageData(picture, 0, 0);
  return canvas;
}

// An axis's ends, and those of the path's values that have room between them.
function ticks(axis, values) {
  const kept = [axis.low, axis.high];
  for (const value of values) {
    if (kept.every((other) => Math.abs(other - value) > 0.2 * (axis.high - axis.low))) kept.push(value);
  }
  return kept;
}

function drawAxes(pen, map, plot) {
  Object.assign(pen, { fillStyle: "#b7bedb", font: font(13), textBaseline: "middle" });
  for (const value of ticks(map.x, map.path.map(([x]) => x))) {
    const share = shareAlong(map.x, value);
    pen.textAlign = share === 0 ? "left" : share === 1 ? "right" : "center";
    pen.fillText(valueOn(map.x, value), plot.x + share * plot.width, plot.y + plot.height + 11);
  }
  pen.textAlign = "right";
  for (const value of ticks(map.y, map.path.map(([, y]) => y))) {
    pen.fillText(valueOn(map.y, value), plot.x - 4, clamp(plot.y + (1 - shareAlong(map.y, value)) * plot.height, plot.y + 6, plot.y + plot.height - 6));
  }
  Object.assign(pen, { fillStyle: "#eef0fb", font: font(14), textAlign: "center" });
  pen.fillText(map.x.title, plot.x + plot.width / 2, plot.y + plot.height + 29, plot.width);
  pen.save();
  pen.translate(10, plot.y + plot.height / 2);
  pen.rotate(-Math.PI / 2);
  pen.fillText(map.y.title, 0, 0, plot.height);
  pen.restore();
}

// Each large region has its class's name on the point that lies deepest inside it, clear of the path.
function drawNames(pen, map, toPixel, plot) {
  const stops = map.answers.map((answer, stop) => ({ answer, pixel: toPixel(pointOf(map, stop)) }));
  const obstacles = map.path.map(toPixel);
  Object.assign(pen, { fillStyle: "#fff", textAlign: "center", textBaseline: "middle" });
  for (const number of map.classes.slice(0, OTHER_CLASSES.length)) {
    const others = [...obstacles, ...stops.filter(({ answer }) => answer !== number).map(({ pixel }) => pixel)];
    let best = { depth: 0 };
    for (const { pixel } of stops.filter(({ answer }) => answer === number)) {
      const [x, y] = pixel;
      const toEdge = Math.min(x - plot.x, plot.x + plot.width - x, y - plot.y, plot.y + plot.height - y);
      const depth = Math.min(toEdge, ...others.map((other) => Math.hypot(other[0] - x, other[1] - y)));
      if (depth > best.depth) best = { depth, x, y };
    }
    const name = map.names[number].split(",")[0];
    const size = clamp((2.8 * best.depth) / Math.max(2, name.length), 11, 34);
    pen.font = font(size, 700);
    if (best.depth >= 12) pen.fillText(name, best.x, best.y, 2.4 * best.depth);
  }
}

function drawPath(pen, map, toPixel, plot) {
  const points = map.path.map(toPixel);
  Object.assign(pen, { strokeStyle: "#fff", lineWidth: 2.5, font: font(14, 700), shadowColor: "#000", shadowBlur: 4 });
  pen.beginPath();
  points.forEach((point) => pen.lineTo(...point));
  pen.stroke();
  const ends = points.length > 1 ? { seed: points[0], changed: points.at(-1) } : { seed: points[0] };
  for (const [name, [x, y]] of Object.entries(ends)) {
    pen.beginPath();
    pen.arc(x, y, 6, 0, 2 * Math.PI);
    pen.fillStyle = HUES[name];
    pen.fill();
    pen.stroke();
    const half = pen.measureText(map.titles[name]).width / 2 + 10;
    const isHigher = (name === "seed") === points[0][1] < points.at(-1)[1];
    const isAbove = y > plot.y + plot.height - 30 || (isHigher && y > plot.y + 30);
    pen.fillStyle = "#fff";
    pen.fillText(map.titles[name], clamp(x, plot.x + half, plot.x + plot.width - half), y + (isAbove ? -18 : 19));
  }
}

function drawBoundary(root, map) {
  const colours = classColours(map);
  const room = Math.max(root.clientWidth, 300);
  const isStacked = room < map.height; // the image then goes under the map
  const previewSide = isStacked ? 0.24 * map.height : Math.min(room * 0.28, map.height - 150);
  const width = isStacked ? room - 16 : Math.min(room - previewSide - 26, 1.5 * map.height);
  const height = isStacked ? map.height - previewSide / map.aspect - 64 : map.height;
  const plot = { x: MAP_MARGIN.left, y: MAP_MARGIN.top, width: width - MAP_MARGIN.left - MAP_MARGIN.right, height: height - MAP_MARGIN.top - MAP_MARGIN.bottom };
  const toPixel = ([x, y]) => [plot.x + shareAlong(map.x, x) * plot.width, plot.y + (1 - shareAlong(map.y, y)) * plot.height];
  const canvas = element("canvas", { tabIndex: 0, role: "img", ariaLabel: `The model's answer over ${map.x.title} and ${map.y.title}` });
  const pen = penFor(canvas, width, height);
  map.regions ??= regions(map, colours);
  pen.drawImage(map.regions, plot.x, plot.y, plot.width, plot.height);
  drawAxes(pen, map, plot);
  drawNames(pen, map, toPixel, plot);
  drawPath(pen, map, toPixel, plot);

  const sheet = element("img", { src: map.sheet, alt: "The image that is pointed at", className: map.smooth ? "" : "pixels" });
  sheet.style.width = `${100 * map.stops}%`;
  const frame = element("div", { className: "frame" }, sheet);
  Object.assign(frame.style, { width: `${previewSide}px`, aspectRatio: map.aspect });
  const [answer, where, cursor] = [element("strong"), element("small"), element("i", { className: "cursor" })];
  let shown;
  function show(stop) {
    shown = stop;
    const point = pointOf(map, stop);
    const [x, y] = toPixel(point);
    Object.assign(cursor.style, { left: `${x}px`, top: `${y}px` });
    sheet.style.translate = `${(-100 * (stop % map.stops)) / map.stops}% ${(-100 * Math.floor(stop / map.stops)) / map.stops}%`;
    answer.textContent = `${map.names[map.answers[stop]].split(",")[0]} · ${percent(map.confidence[stop])}`;
    answer.style.color = colours.get(map.answers[stop]) ?? "";
    where.textContent = `at ${valueOn(map.x, point[0])}, ${valueOn(map.y, point[1])}`;
  }
  canvas.onpointermove = (event) => {
    const along = (axis, share) => axis.low + share * (axis.high - axis.low);
    show(stopAt(map, [along(map.x, (event.offsetX - plot.x) / plot.width), along(map.y, 1 - (event.offsetY - plot.y) / plot.height)]));
  };
  canvas.onpointerleave = () => show(stopAt(map, map.path.at(-1)));
  canvas.onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: map.stops, ArrowDown: -map.stops }[event.key];
    if (!step) return;
    event.preventDefault();
    event.stopPropagation(); // the inspector would go to another finding
    if (shown + step in map.answers) show(shown + step);
  };
  show(stopAt(map, map.path.at(-1)));
  const preview = element("div", { className: "preview", role: "status" }, frame, answer, where);
  if (!isStacked) preview.style.width = `${previewSide}px`;
  root.replaceChildren(element("div", { className: isStacked ? "boundary stacked" : "boundary" }, element("div", {}, canvas, cursor), preview));
}
