// What the network view's scripts share. They are joined into one module, in the order that inside/scripts.py gives.

const HUES = { seed: "#3ddc97", changed: "#ff8a4c", right: "#3ddc97", wrong: "#ff6b4a", plain: "#9aa3c0" };

// An element with these properties and children. A text child stays text.
function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child !== null && child !== undefined && child !== false));
  return node;
}

function place(node, { x, y, width, height }) {
  Object.assign(node.style, { left: `${x}px`, top: `${y}px`, width: `${width}px`, height: `${height}px` });
  return node;
}

// The pen of a canvas of this size, which is sharp on a dense screen.
function penFor(canvas, width, height) {
  const density = window.devicePixelRatio || 1;
  Object.assign(canvas, { width: Math.round(width * density), height: Math.round(height * density) });
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  const pen = canvas.getContext("2d");
  pen.scale(density, density);
  return pen;
}

function font(size, weight = 400) {
  return `${weight} ${size}px "Source Sans", system-ui, sans-serif`;
}

function clamp(value, low, high) {
  return Math.min(high, Math.max(low, value));
}

function percent(share) {
  if (share >= 0.995 && share < 1) return `${Math.floor(1000 * share) / 10}%`; // so that nothing is called certain by rounding
  return `${(100 * share).toFixed(share > 0 && share < 0.095 ? 1 : 0)}%`;
}

function count(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

// A function from 0..1 to [red, green, blue], through evenly spaced colours.
function palette(...colours) {
  const table = Array.from({ length: 256 }, (_, level) => {
    const position = (level / 255) * (colours.length - 1);
    const below = Math.min(Math.floor(position), colours.length - 2);
    return colours[below].map((value, index) => value + (position - below) * (colours[below + 1][index] - value));
  });
  return (share) => table[Math.round(255 * clamp(share, 0, 1))];
}

// The grid with the largest square cells that holds `items` in this box. A ragged last row counts against it.
function gridFor(items, width, height) {
  let best = { side: 0, score: 0 };
  for (let columns = 1; columns <= items; columns++) {
    const rows = Math.ceil(items / columns);
    const side = Math.min(width / columns, height / rows);
    const score = side * (columns * rows === items ? 1 : 0.8);
    if (score > best.score) best = { columns, rows, side, score };
  }
  return best;
}

// Calls `draw` now, and again whenever the node's width changes. A picture that is scrolled out of sight keeps its
// last drawing until it is back, which leaves the processor to the campaign.
function drawAtEveryWidth(node, draw) {
  node.draw = draw;
  node.drawnWidth = node.clientWidth;
  node.observer ??= new ResizeObserver(() => {
    if (node.clientWidth === node.drawnWidth) return;
    node.drawnWidth = node.clientWidth;
    requestAnimationFrame(() => node.draw());
  });
  node.observer.observe(node);
  node.sight ??= new IntersectionObserver((changes) => {
    node.outOfSight = !changes.at(-1).isIntersecting;
    if (node.isBehind && !node.outOfSight) drawAtEveryWidth(node, node.draw);
  });
  node.sight.observe(node);
  node.isBehind = node.outOfSight;
  if (!node.isBehind) draw();
}
