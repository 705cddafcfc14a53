// The columns of a network: one for each stage, or for each layer of the stage that is open.

const SPINE = 22; // the width of a stage that is pushed aside by the open one
const LEAST_COLUMN = 62;
const NARROW_COLUMN = 115; // which has room for only the end of a name
const MOST_COLUMN = 330;

// The columns from `left` on, in `room` pixels if they fit. Each has its `x` and `width`.
function columnsOf(scene, open, left, room) {
  const columns = scene.stages.flatMap((stage, index) => {
    if (index === open) return stage.layers.map((layer) => ({ stage: index, layer: scene.layers[layer], index: layer }));
    if (open !== null) return [{ stage: index, isSpine: true }];
    return [{ stage: index, layer: scene.layers[stage.shown], index: stage.shown, isFolded: stage.layers.length > 1 }];
  });
  const spines = columns.filter((column) => column.isSpine).length;
  const width = clamp((room - spines * SPINE) / Math.max(1, columns.length - spines), LEAST_COLUMN, MOST_COLUMN);
  let x = left + Math.max(0, room - spines * SPINE - width * (columns.length - spines)) / 2;
  for (const column of columns) {
    Object.assign(column, { x, width: column.isSpine ? SPINE : width });
    x += column.width;
  }
  return { columns, right: Math.max(x, left + room) };
}

function shortName(layer) {
  return layer.name.split(".").slice(-3).join(".");
}

function sizeOf(layer) {
  if (!layer.shape) return count(layer.width, "neuron");
  const [height, width] = layer.shape;
  return height * width === 1 ? count(layer.width, "unit") : `${count(layer.width, "map")} ${height}×${width}`;
}

// A column's heading. That of a folded stage opens it, and those of an open one fold it again.
function heading(scene, column, open, box, setOpen) {
  const stage = scene.stages[column.stage];
  if (column.isSpine) {
    const spine = element("button", { className: "spine", title: `Open ${stage.title}` }, stage.title);
    spine.onclick = () => setOpen(stage.layers.length > 1 ? column.stage : null);
    return place(spine, { x: column.x + 2, y: box.top, width: SPINE - 4, height: box.bottom - box.top });
  }
  const { layer } = column;
  const parts = shortName(layer).split(".");
  let [name, note] = [shortName(layer), sizeOf(layer)];
  if (column.isFolded) [name, note] = [stage.title, `${count(stage.layers.length, "layer")} ▸`];
  else if (column.width < NARROW_COLUMN) [name, note] = [parts.at(-1), parts.slice(0, -1).join(".") || layer.width.toLocaleString("en")];
  const canToggle = column.isFolded || open !== null;
  const node = element(canToggle ? "button" : "div", { className: "heading" }, element("b", {}, name), element("small", {}, note));
  if (column.isFolded) node.title = `Open ${stage.title}. This column shows ${layer.name}: ${sizeOf(layer)}.`;
  else node.title = `${layer.name}: ${sizeOf(layer)}.${open === null ? "" : ` Fold ${stage.title} again.`}`;
  if (canToggle) node.onclick = () => setOpen(column.isFolded ? column.stage : null);
  return place(node, { x: column.x + 3, y: 4, width: column.width - 6, height: 38 });
}

// A canvas of neurons in a grid, which says which one is pointed at and reports a click or Enter.
function neuronButton(canvas, grid, items, describe, onPick) {
  const itemAt = (event) => {
    const column = Math.floor(event.offsetX / (grid.width / grid.columns));
    const row = Math.floor(event.offsetY / (grid.height / grid.rows));
    return clamp(row * grid.columns + column, 0, items - 1);
  };
  Object.assign(canvas, { tabIndex: 0, role: "button" });
  canvas.onpointermove = (event) => (canvas.title = describe(itemAt(event)));
  canvas.onclick = (event) => onPick(itemAt(event));
  canvas.onkeydown = (event) => event.key === "Enter" && onPick(0);
  return canvas;
}
