// Coverage painted on the network: a lane for each criterion, in which each neuron is drawn as what it counts.

const PAINT_LEFT = 215; // pixels, for each criterion's name and idea
const PAINT_RIGHT = 176;
const PORTRAIT_HEIGHT = 124;
const PAINT_LANE = 72;
const LEAST_GLYPH = 11;
const UNCOVERED = "rgb(150 160 220 / 0.2)";
const BY_THE_SEEDS = 0.45; // the opacity of what the seeds had covered before the search

function star(pen, x, y, radius) {
  for (let point = 0; point < 10; point++) {
    const reach = point % 2 ? 0.48 * radius : radius;
    pen.lineTo(x + reach * Math.sin((point * Math.PI) / 5), y - reach * Math.cos((point * Math.PI) / 5));
  }
}

function arrow(pen, x, base, radius, direction) {
  pen.moveTo(x - radius, base);
  pen.lineTo(x + radius, base);
  pen.lineTo(x, base + direction * radius);
}

// Each adds to the path the shape of one of a neuron's cells, around the centre (x, y).
const GLYPHS = {
  lamp: (pen, x, y, radius) => pen.arc(x, y, 0.9 * radius, 0, 2 * Math.PI),
  star: (pen, x, y, radius) => star(pen, x, y + 0.08 * radius, 1.12 * radius),
  above: (pen, x, y, radius) => arrow(pen, x, y + 0.6 * radius, 1.05 * radius, -1.5),
  corners: (pen, x, y, radius, cell) => arrow(pen, x, y + (cell ? -0.12 : 0.12) * radius, radius, cell ? -0.95 : 0.95),
  sections: (pen, x, y, radius, cell, cells) => {
    const step = (2 * radius) / cells;
    pen.rect(x - 0.8 * radius, y + radius - (cell + 1) * step, 1.6 * radius, step > 3 ? step - 1 : step);
  },
};

// `began` and `covered` have a digit from 0 to 9 for each cell of each neuron that is shown.
function paintCell(criterion, column, scene, view, lane) {
  const { layer } = column;
  const { began, covered } = criterion.layers[column.index];
  const box = { width: column.width * 0.86, height: lane.height - 24 };
  let items = layer.painted;
  while (items > 1 && gridFor(items, box.width, box.height).side < LEAST_GLYPH) items--;
  const grid = gridFor(items, box.width, box.height);
  const side = Math.min(grid.side, 34);
  Object.assign(grid, { width: side * grid.columns, height: side * grid.rows });
  const canvas = element("canvas", { className: "layer", ariaLabel: `${criterion.spelling} in ${layer.name}` });
  const pen = penFor(canvas, grid.width, grid.height);
  for (let item = 0; item < items; item++) {
    const x = side * ((item % grid.columns) + 0.5);
    const y = side * (Math.floor(item / grid.columns) + 0.5);
    for (let cell = 0; cell < criterion.cells; cell++) {
      const index = item * criterion.cells + cell;
      const [before, now] = [began[index] / 9, covered[index] / 9];
      pen.beginPath();
      GLYPHS[criterion.glyph](pen, x, y, side / 2 - 1.2, cell, criterion.cells);
      Object.assign(pen, { fillStyle: UNCOVERED, globalAlpha: 1 });
      pen.fill();
      Object.assign(pen, { fillStyle: `color-mix(in srgb, ${criterion.colour} 72%, #fff)`, globalAlpha: scene.hasSearch ? now - (1 - BY_THE_SEEDS) * before : now });
      pen.fill();
    }
  }
  neuronButton(canvas, grid, items, (item) => `${layer.name}[${item}]`, (item) => view.pick(layer.first + item));
  return place(canvas, { ...grid, x: column.x + (column.width - grid.width) / 2, y: lane.y + 4 + (box.height - grid.height) / 2 });
}

// The share of a column's neurons that is covered. A folded stage counts all its layers.
function shareOf(criterion, column, scene) {
  const indices = column.isFolded ? scene.stages[column.stage].layers : [column.index];
  const sum = (term) => indices.reduce((total, index) => total + term(index), 0);
  return sum((index) => criterion.layers[index].share * scene.layers[index].width) / sum((index) => scene.layers[index].width);
}

function portrait(scene, view, columns, pen, right) {
  const centred = (x, size) => ({ ...size, x, y: HEADINGS + (PORTRAIT_HEIGHT - size.height) / 2 });
  const boxes = [centred(48, { width: PORTRAIT_HEIGHT - 8, height: PORTRAIT_HEIGHT - 8 })];
  const lane = { pass: "seed" };
  const nodes = [imageCell(scene, lane, boxes[0])];
  for (const column of columns.filter(({ layer }) => layer.maps)) {
    const grid = arrange(column.layer, column.width * 0.76, PORTRAIT_HEIGHT - 6, 34);
    boxes.push(centred(column.x + (column.width - grid.width) / 2, grid));
    nodes.push(place(layerCell(scene, view, column, lane, grid), boxes.at(-1)));
  }
  boxes.push(centred(right + 10, { width: PAINT_RIGHT - 24, height: PORTRAIT_HEIGHT - 8 }));
  boxes.slice(1).forEach((box, index) => drawWires(pen, boxes[index], box, "#7f8cff"));
  return [...nodes, answerCell(scene.answers.seed, boxes.at(-1))];
}

function drawPaint(stage, scene, view) {
  const top = HEADINGS + (scene.images ? PORTRAIT_HEIGHT + 6 : 0);
  const height = top + PAINT_LANE * scene.criteria.length + 4;
  const room = Math.max(stage.parentElement.clientWidth, 760);
  const { columns, right } = columnsOf(scene, view.open, PAINT_LEFT, room - PAINT_LEFT - PAINT_RIGHT);
  const width = right + PAINT_RIGHT;
  const wires = element("canvas", { className: "wires" });
  const pen = penFor(wires, width, height);
  const nodes = [wires, ...columns.map((column) => heading(scene, column, view.open, { top: HEADINGS, bottom: height - 8 }, view.setOpen))];
  const drawn = columns.filter((column) => column.layer);
  if (scene.images) nodes.push(...portrait(scene, view, drawn, pen, right));

  scene.criteria.forEach((criterion, number) => {
    const lane = { y: top + number * PAINT_LANE, height: PAINT_LANE - 4 };
    Object.assign(pen, { fillStyle: criterion.colour, globalAlpha: 0.07 });
    pen.beginPath();
    pen.roundRect(8, lane.y, width - 16, lane.height, 8);
    pen.fill();
    const text = (className, x, textWidth, strong, small) => {
      const node = element("div", { className }, element("b", {}, strong), element("small", {}, small));
      node.style.setProperty("--hue", criterion.colour);
      return place(node, { x, y: lane.y, width: textWidth, height: lane.height });
    };
    nodes.push(text("criterion", 18, PAINT_LEFT - 22, criterion.spelling, criterion.idea));
    nodes.push(text("criterion total", right, PAINT_RIGHT - 18, criterion.value, criterion.count));
    for (const column of drawn) {
      const share = shareOf(criterion, column, scene);
      const bar = element("div", { className: "share" }, element("i"), percent(share));
      bar.style.setProperty("--share", `${100 * share}%`);
      bar.style.setProperty("--hue", criterion.colour);
      nodes.push(paintCell(criterion, column, scene, view, lane));
      nodes.push(place(bar, { x: column.x + 0.14 * column.width, y: lane.y + lane.height - 19, width: 0.72 * column.width, height: 16 }));
    }
  });
  Object.assign(stage.style, { width: `${width}px`, height: `${height}px` });
  stage.replaceChildren(...nodes);
}
