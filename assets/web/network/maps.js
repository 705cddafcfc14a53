// Drawing one layer: its feature maps as tiles, or its dense units as dots.

const GLOW = palette([7, 9, 24], [24, 22, 74], [50, 56, 160], [40, 150, 210], [120, 232, 225], [255, 255, 240]);
const UP_OR_DOWN = palette([200, 235, 255], [60, 150, 255], [6, 8, 18], [255, 128, 20], [255, 235, 170]);
const AT_MEDIAN = 0.27; // of the way through GLOW
const LEAST_TILE = 38; // pixels; a layer shows fewer maps before it shows smaller ones
const LEAST_DOT = 9;
const TILE_COUNTS = [12, 9, 8, 6, 4, 2, 1];

function isDense(layer) {
  return layer.size[0] * layer.size[1] === 1;
}

// A pass's values on the scale from 0 to 1. A pass that changed only later layers has the changed image's here.
function valuesOf(scene, layer, pass) {
  const name = pass in layer.maps ? pass : "changed";
  layer.decoded ??= {};
  if (!layer.decoded[name]) {
    const bytes = Uint8Array.from(atob(layer.maps[name]), (letter) => letter.charCodeAt(0));
    layer.decoded[name] = Float32Array.from(new Int16Array(bytes.buffer), (level) => level / scene.white);
  }
  return layer.decoded[name];
}

// The colour of each value of a pass. A map's median on the seed is dark, so that what stands out from it glows.
function glowOf(scene, layer, pass) {
  const values = valuesOf(scene, layer, pass);
  const seed = valuesOf(scene, layer, "seed");
  const pixels = isDense(layer) ? seed.length : layer.size[0] * layer.size[1];
  layer.medians ??= Array.from({ length: seed.length / pixels }, (_, map) => {
    const sorted = seed.slice(map * pixels, (map + 1) * pixels).sort();
    return clamp(sorted[pixels >> 1], 0.1, 0.85);
  });
  return (index) => {
    const median = layer.medians[Math.floor(index / pixels)];
    const above = values[index] - median;
    return GLOW(AT_MEDIAN + (above > 0 ? (above * (1 - AT_MEDIAN)) / (1 - median) : (above * AT_MEDIAN) / median));
  };
}

// Which of a layer's channels fit in the box, and their grid. If all of them fit, they keep their own order.
function arrange(layer, width, height, leastTile = LEAST_TILE) {
  const available = layer.channels.length;
  const counts = isDense(layer) ? [available, 84, 64, 48, 36, 24, 12] : [available, ...TILE_COUNTS];
  const least = isDense(layer) ? LEAST_DOT : leastTile;
  const fits = (items) => items <= available && gridFor(items, width, height).side >= least;
  const items = counts.find(fits) ?? Math.min(available, counts.at(-1));
  const grid = gridFor(items, width, height);
  const side = Math.floor(Math.min(grid.side, isDense(layer) ? 26 : 120));
  const ranks = Array.from({ length: items }, (_, rank) => rank);
  if (items === layer.width) ranks.sort((a, b) => layer.channels[a] - layer.channels[b]);
  return { ...grid, side, ranks, width: side * grid.columns, height: side * grid.rows };
}

function drawMap(pen, layer, rank, colourAt, x, y, side) {
  const [height, width] = layer.size;
  const picture = new ImageData(width, height);
  for (let pixel = 0; pixel < height * width; pixel++) {
    picture.data.set(colourAt(rank * height * width + pixel), 4 * pixel);
    picture.data[4 * pixel + 3] = 255;
  }
  const small = new OffscreenCanvas(width, height);
  small.getContext("2d").putImageData(picture, 0, 0);
  const scale = side / Math.max(height, width);
  pen.imageSmoothingEnabled = scale < 2.5;
  pen.drawImage(small, x + (side - scale * width) / 2, y + (side - scale * height) / 2, scale * width, scale * height);
}

// `colourAt` gives the colour of a value by its index, and `ringOf` the colour of a channel's ring, if it has one.
function drawLayer(canvas, layer, grid, colourAt, ringOf = () => null) {
  const pen = penFor(canvas, grid.width, grid.height);
  const { side } = grid;
  const outline = (x, y, inset) => {
    pen.beginPath();
    if (isDense(layer)) pen.arc(x + side / 2, y + side / 2, side / 2 - inset, 0, 2 * Math.PI);
    else pen.roundRect(x + inset, y + inset, side - 2 * inset, side - 2 * inset, 4);
  };
  grid.ranks.forEach((rank, position) => {
    const x = side * (position % grid.columns);
    const y = side * Math.floor(position / grid.columns);
    outline(x, y, 1.5);
    if (isDense(layer)) {
      pen.fillStyle = `rgb(${colourAt(rank)})`;
      pen.fill();
    } else {
      pen.save();
      pen.clip();
      drawMap(pen, layer, rank, colourAt, x + 1.5, y + 1.5, side - 3);
      pen.restore();
    }
    const ring = ringOf(layer.channels[rank]);
    outline(x, y, ring ? 1.3 : 1.5);
    Object.assign(pen, { strokeStyle: ring ?? "rgb(150 160 220 / 0.28)", lineWidth: ring ? 2.6 : 0.8 });
    pen.stroke();
  });
}

// Wires from each row of one box to each row of the next, since every neuron reads all of the layer before it.
function drawWires(pen, from, to, hue) {
  const ends = (box) => {
    const rows = Math.min(box.rows ?? 1, 5);
    return Array.from({ length: rows }, (_, row) => box.y + ((row + 0.5) * box.height) / rows);
  };
  const [left, right] = [from.x + from.width + 1, to.x - 1];
  const middle = (left + right) / 2;
  Object.assign(pen, { strokeStyle: hue, lineWidth: 1, globalAlpha: clamp(1.3 / Math.sqrt(ends(from).length * ends(to).length), 0.2, 0.6) });
  for (const start of ends(from)) {
    for (const end of ends(to)) {
      pen.beginPath();
      pen.moveTo(left, start);
      pen.bezierCurveTo(middle, start, middle, end, right, end);
      pen.stroke();
    }
  }
  pen.globalAlpha = 1;
}
