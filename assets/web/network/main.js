// Draws whichever the data holds: a `scene`, a neuron's `card` alone, or a `boundary`.
// Which stage is open and which proof is tried change nothing outside the picture, so they are kept here.

function drawNetwork(root, scene, card, pick) {
  if (!root.view) {
    root.view = { open: null, pass: "changed" };
    root.parts = { stage: element("div", { className: "stage" }), bar: element("div", { className: "bar" }), card: element("div") };
    root.append(element("div", { className: "scroll" }, root.parts.stage), root.parts.bar, root.parts.card);
  }
  const { view, parts } = root;
  if (root.images !== JSON.stringify(scene.images)) view.pass = "changed";
  root.images = JSON.stringify(scene.images);
  if (!(scene.stages[view.open]?.layers.length > 1)) view.open = null;
  view.neuron = card?.neuron;
  view.pick = pick;
  view.setOpen = (stage) => {
    view.open = stage;
    root.draw();
  };
  view.setPass = (pass) => {
    view.pass = pass;
    root.draw();
    parts.bar.querySelector("[aria-pressed=true]")?.focus();
  };
  drawAtEveryWidth(root, () => {
    (scene.criteria ? drawPaint : drawLanes)(parts.stage, scene, view);
    parts.bar.replaceChildren(...(scene.criteria ? [element("p", {}, scene.caption)] : proofBar(scene, view)));
    parts.card.replaceChildren(...(card ? [neuronCard(card, scene.titles, pick, true)] : []));
    // The card lies over the half of the picture that its neuron is not in.
    const stage = scene.stages.findIndex(({ layers }) => layers.some((index) => scene.layers[index].name === card?.layer));
    parts.card.className = stage < scene.stages.length / 2 ? "over right" : "over left";
  });
}

// `pick` is given the number of the neuron that was clicked, or null when its card is closed.
function draw(parent, { scene, card, boundary }, pick) {
  const root = parent.querySelector(".network") ?? parent.appendChild(element("div", { className: "network" }));
  if (boundary) drawAtEveryWidth(root, () => drawBoundary(root, boundary));
  else if (scene) drawNetwork(root, scene, card, pick);
  else root.replaceChildren(neuronCard(card, {}, pick, false));
}

export default function ({ data, parentElement, setTriggerValue }) {
  draw(parentElement, data, (neuron) => setTriggerValue("picked", { neuron }));
}
