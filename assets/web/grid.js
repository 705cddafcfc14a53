// A grid of picture buttons. A tile that stays keeps its node, so it neither blinks nor loses a click or the focus.

function makeTile(tile) {
  const button = document.createElement("button");
  button.caption = tile.caption;
  const image = document.createElement("img");
  Object.assign(image, { src: tile.src, alt: tile.alt, className: "fl-pixels", draggable: false });
  Object.assign(button, { type: "button", title: tile.alt, className: tile.verdict });
  button.dataset.id = tile.id;
  const lines = tile.caption.split("\n").map((text) => Object.assign(document.createElement("span"), { textContent: text }));
  button.append(image, ...lines);
  return button;
}

function show(grid, tiles) {
  const wanted = new Set(tiles.map((tile) => String(tile.id)));
  for (const node of [...grid.children]) if (!wanted.has(node.dataset.id)) node.remove();
  const kept = new Map([...grid.children].map((node) => [node.dataset.id, node]));
  tiles.forEach((tile, place) => {
    let node = kept.get(String(tile.id)) ?? makeTile(tile);
    if (node.caption !== tile.caption) node.replaceWith((node = makeTile(tile)));
    if (grid.children[place] !== node) grid.insertBefore(node, grid.children[place] ?? null);
  });
}

export default function ({ data, parentElement, setTriggerValue }) {
  const grid = parentElement.querySelector(".fl-grid") ?? parentElement.appendChild(document.createElement("div"));
  grid.className = data.smooth ? "fl-grid fl-smooth" : "fl-grid";
  grid.style.setProperty("--fl-tile", `${data.tile}px`);
  grid.onclick = (event) => {
    const button = event.target.closest("button");
    if (button) setTriggerValue("opened", Number(button.dataset.id));
  };
  // While the pointer is on a tile, new arrivals wait, or the picture would slide away from under the click.
  grid.onpointerleave = () => show(grid, data.tiles);
  if (!(data.arriving && grid.matches(":hover"))) show(grid, data.tiles);
}
