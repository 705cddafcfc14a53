// A grid of picture buttons. A tile that stays keeps its node, so it neither blinks nor loses a click or the focus.

function makeButton(tile) {
  const button = document.createElement("button");
  Object.assign(button, { type: "button", title: tile.alt, className: tile.verdict });
  button.dataset.id = tile.id;
  button.dataset.caption = tile.caption;
  const image = button.appendChild(document.createElement("img"));
  Object.assign(image, { src: tile.src, alt: tile.alt, className: "fl-pixels", draggable: false });
  for (const line of tile.caption.split("\n")) {
    button.appendChild(document.createElement("span")).textContent = line;
  }
  return button;
}

function show(grid, tiles) {
  const captions = new Map(tiles.map((tile) => [String(tile.id), tile.caption]));
  const kept = new Map();
  for (const button of [...grid.children]) {
    const isCurrent = captions.get(button.dataset.id) === button.dataset.caption;
    if (isCurrent) kept.set(button.dataset.id, button);
    else button.remove();
  }
  tiles.forEach((tile, index) => {
    const button = kept.get(String(tile.id)) ?? makeButton(tile);
    const occupant = grid.children[index] ?? null;
    if (occupant !== button) grid.insertBefore(button, occupant);
  });
}

export default function ({ data, parentElement, setTriggerValue }) {
  const grid = parentElement.querySelector(".fl-grid") ?? parentElement.appendChild(document.createElement("div"));
  grid.className = data.smooth ? "fl-grid fl-smooth" : "fl-grid";
  grid.style.setProperty("--fl-tile", `${data.tileWidth}px`);
  grid.onclick = (event) => {
    const button = event.target.closest("button");
    if (button) setTriggerValue("picked", Number(button.dataset.id));
  };
  // While the pointer is on a tile, new arrivals wait, or the picture would slide away from under the click.
  grid.onpointerleave = () => show(grid, data.tiles);
  const holdStill = data.arriving && grid.matches(":hover");
  if (!holdStill) show(grid, data.tiles);
}
