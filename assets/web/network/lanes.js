// The network from image to answer: a lane for the seed, one for the changed image, and their difference between them.

const HEADINGS = 46; // pixels above the lanes
const RIBBON_LABELS = 22;
const ROOM_TO_GROW = 1.7; // the band is full at this many times the image's change, or at the largest layer's
const LEAST_FOR_THREE_LANES = 330; // pixels; a lower picture has only the difference, between the changed image and its answer
const CULPRIT = "#ffe14d";

function lanesOf(scene, pass, height) {
  if (!scene.images.changed) return [{ pass: "seed", y: HEADINGS, height: height - HEADINGS - 8 }];
  if (height < LEAST_FOR_THREE_LANES) return [{ pass, isDifference: true, isAlone: true, y: HEADINGS, height: height - HEADINGS - RIBBON_LABELS - 4 }];
  const each = (height - HEADINGS - RIBBON_LABELS - 14) / 3;
  return [
    { pass: "seed", y: HEADINGS, height: each },
    { pass, isDifference: true, y: HEADINGS + each + 6, height: each },
    { pass, y: HEADINGS + 2 * each + RIBBON_LABELS + 8, height: each },
  ];
}

function changeOf(layer, pass) {
  return layer.change[pass] ?? layer.change.changed;
}

// The change that fills the band.
function largeChange(scene, layers) {
  return Math.max(ROOM_TO_GROW * scene.change, ...layers.map((layer) => layer.change.changed));
}

// One gain for all layers, so that their differences can be compared.
function gainOf(scene) {
  return clamp(Math.round(1.8 / largeChange(scene, scene.stages.map((stage) => scene.layers[stage.shown]))), 1, 64);
}

function imageCell(scene, lane, box) {
  const name = lane.isDifference && !lane.isAlone ? "difference" : lane.pass === "seed" ? "seed" : "changed";
  const title = name === "difference" ? `Difference ×${scene.gain}` : scene.titles[name];
  const image = element("img", { src: scene.images[name], alt: title, className: scene.smooth && name !== "difference" ? "" : "pixels" });
  return place(element("figure", { className: name }, image, element("figcaption", {}, title)), box);
}

function answerCell(answers, box) {
  const [first] = answers;
  const sign = { right: " ✓", wrong: " ✗", plain: "" }[first.tone];
  const verdict = element("strong", { title: first.name }, first.name + sign);
  verdict.style.fontSize = `${clamp((1.65 * box.width) / (first.name.length + 2), 17, 32)}px`;
  verdict.style.color = first.tone === "plain" ? "" : HUES[first.tone];
  const bars = (box.height < 100 ? answers.slice(0, 2) : answers).map(({ name, share, tone }) => {
    const bar = element("div", { title: name }, element("span", {}, name), element("span", {}, percent(share)));
    bar.style.setProperty("--share", `${100 * share}%`);
    bar.style.setProperty("--hue", HUES[tone]);
    return bar;
  });
  return place(element("div", { className: "answer", role: "status" }, verdict, ...bars), box);
}

function hasParted(scene, pass) {
  return scene.answers[pass][0].name !== scene.answers.seed[0].name;
}

function outcomeCell(scene, pass) {
  const [ifParted, ifSame] = pass === "changed" ? ["The answers part", "The answer holds"] : ["They still differ", "The answer is back"];
  const gain = scene.layers.length > 0 && element("small", {}, `Maps ×${gainOf(scene)}: orange has risen, blue has fallen`);
  return element("div", { className: "outcome" }, element("b", {}, hasParted(scene, pass) ? ifParted : ifSame), gain);
}

// A band behind the difference, as thick as the change in each layer. `stops` are its x and change.
function drawRibbon(pen, lane, stops, fullAt, hasParted) {
  const middle = lane.y + lane.height / 2;
  const edge = (points, sign) => {
    const height = ({ change }) => middle + sign * Math.max(1, (lane.height / 2 + 2) * Math.min(1, change / fullAt || 0));
    pen.lineTo(points[0].x, height(points[0]));
    points.slice(1).forEach((point, index) => {
      const between = (points[index].x + point.x) / 2;
      pen.bezierCurveTo(between, height(points[index]), between, height(point), point.x, height(point));
    });
  };
  const fill = pen.createLinearGradient(stops[0].x, 0, stops.at(-1).x, 0);
  fill.addColorStop(0, "rgb(255 190 70 / 0.85)");
  fill.addColorStop(0.8, hasParted ? "rgb(245 70 60 / 0.85)" : "rgb(255 190 70 / 0.5)");
  fill.addColorStop(1, hasParted ? "rgb(245 70 60 / 0.25)" : "rgb(61 220 151 / 0.1)");
  pen.beginPath();
  edge(stops, -1);
  edge(stops.toReversed(), 1);
  pen.fillStyle = fill;
  pen.fill();
}

function layerCell(scene, view, column, lane, grid) {
  const { layer } = column;
  const values = valuesOf(scene, layer, lane.pass);
  const seed = valuesOf(scene, layer, "seed");
  const gain = lane.isDifference ? gainOf(scene) : 1;
  const colourAt = lane.isDifference
    ? (index) => UP_OR_DOWN(0.5 + (gain * (values[index] - seed[index])) / 2)
    : glowOf(scene, layer, lane.pass);
  const culprits = scene.culprits?.layer === column.index ? scene.culprits.channels : [];
  const ringOf = (channel) => (layer.first + channel === view.neuron ? "#fff" : culprits.includes(channel) ? CULPRIT : null);
  const title = lane.isDifference ? "Difference" : scene.titles[lane.pass === "seed" ? "seed" : "changed"];
  const canvas = element("canvas", { className: lane.isDifference ? "layer backed" : "layer", ariaLabel: `${title} in ${layer.name}` });
  drawLayer(canvas, layer, grid, colourAt, ringOf);
  const channelAt = (position) => layer.channels[grid.ranks[position]];
  const describe = (position) => `${layer.name}[${channelAt(position)}]`;
  return neuronButton(canvas, grid, grid.ranks.length, describe, (position) => view.pick(layer.first + channelAt(position)));
}

function drawLanes(stage, scene, view) {
  const { height } = scene;
  const lanes = lanesOf(scene, view.pass, height);
  const room = Math.max(stage.parentElement.clientWidth, 640);
  const imageSide = Math.min(lanes[0].height - 6, room * (scene.images.changed ? 0.14 : 0.17));
  const answerWidth = clamp(room * 0.13, 104, 170);
  const { columns, right } = columnsOf(scene, view.open, imageSide + 20, room - imageSide - answerWidth - 46);
  const width = right + answerWidth + 26;
  const wires = element("canvas", { className: "wires" });
  const pen = penFor(wires, width, height);
  const nodes = [wires, ...columns.map((column) => heading(scene, column, view.open, { top: HEADINGS, bottom: height - 8 }, view.setOpen))];
  const drawn = columns.filter((column) => column.layer);
  if (scene.name) nodes.push(place(element("b", { className: "name" }, scene.name), { x: 12, y: 10, width: imageSide + 30, height: 24 }));

  for (const lane of lanes) {
    const centred = (x, size) => ({ ...size, x, y: lane.y + (lane.height - size.height) / 2 });
    const imageBox = centred(12, { width: imageSide, height: imageSide });
    const answerBox = centred(right + 14, { width: answerWidth, height: Math.min(lane.height, 124) });
    const boxes = drawn.map((column) => {
      const grid = arrange(column.layer, column.width * (column.width > 120 ? 0.76 : 0.86), lane.height - 6, scene.images.changed ? LEAST_TILE : 54);
      const box = centred(column.x + (column.width - grid.width) / 2, grid);
      nodes.push(place(layerCell(scene, view, column, lane, grid), box));
      return box;
    });
    nodes.push(imageCell(scene, lane, imageBox));
    if (lane.isDifference) {
      const changes = [scene.change, ...drawn.map((column) => changeOf(column.layer, lane.pass))];
      const stops = [imageBox, ...boxes].map((box, index) => ({ x: box.x + box.width / 2, change: changes[index] }));
      const fullAt = largeChange(scene, drawn.map((column) => column.layer));
      drawRibbon(pen, lane, [...stops, { x: lane.isAlone ? right + 8 : width - 10, change: changes.at(-1) }], fullAt, hasParted(scene, lane.pass));
      nodes.push(lane.isAlone ? answerCell(scene.answers[lane.pass], answerBox) : place(outcomeCell(scene, lane.pass), answerBox));
      for (const { x, change } of stops) {
        const label = element("div", { className: "change", title: "The size of the change, as a share of the seed's own variation here" }, percent(change));
        nodes.push(place(label, { x: x - 40, y: lane.y + lane.height, width: 80, height: RIBBON_LABELS }));
      }
      continue;
    }
    const answers = scene.answers[lane.pass];
    const hue = answers[0].tone === "wrong" ? HUES.changed : "#7f8cff";
    [...boxes, answerBox].forEach((box, index) => drawWires(pen, [imageBox, ...boxes][index], box, hue));
    nodes.push(answerCell(answers, answerBox));
  }
  Object.assign(stage.style, { width: `${width}px`, height: `${height}px` });
  stage.replaceChildren(...nodes);
}

// The sentence under the lanes. If some neurons carry the mistake, it names them, and has the buttons that prove it.
function proofBar(scene, view) {
  if (!scene.layers.length) return [element("p", {}, "This model has no hidden neurons that can be read.")];
  if (!scene.images.changed) return [element("p", {}, "Brighter is higher. Click a map or a dot to see what that neuron responds to.")];
  if (!scene.culprits) {
    const outcome = hasParted(scene, "changed") ? "No few neurons of one layer were found to carry this mistake. " : "";
    return [element("p", {}, `${outcome}Click a map or a dot to see what that neuron responds to.`)];
  }
  const { channels } = scene.culprits;
  const layer = scene.layers[scene.culprits.layer];
  const named = channels.slice(0, 3).map((channel) => element("button", { className: "culprit", onclick: () => view.pick(layer.first + channel) }, String(channel)));
  const verb = channels.length === 1 ? "carries" : "carry";
  const claim = [element("b", {}, `${channels.length} of ${count(layer.width, "neuron")} in ${shortName(layer)} ${verb} the mistake `), element("span", { className: "named" }, ...named, channels.length > named.length && "…")];
  const restore = `Put the ${scene.titles.seed.toLowerCase()}'s values back`;
  const proofs = { restored: [restore, restore], silenced: ["Silence it", "Silence them"], random: ["Try one at random", "Try as many at random"] };
  const buttons = Object.entries(proofs).map(([pass, titles]) => {
    const text = titles[channels.length > 1 ? 1 : 0];
    return element("button", { className: "proof", ariaPressed: String(view.pass === pass), onclick: () => view.setPass(view.pass === pass ? "changed" : pass) }, text);
  });
  return [element("p", {}, ...claim), ...buttons];
}
