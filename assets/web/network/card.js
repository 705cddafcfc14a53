// One neuron's card: the patches that excite it most and least, its usual range, and what is covered of that.

const RANGE_WIDTH = 520;
const RANGE_MARGIN = 62; // room on either side for a value that has left the range

function number(value) {
  return String(Number(value.toPrecision(3))).replace("-", "−");
}

function patchRow(title, urls, smooth) {
  const images = urls.map((src) => element("img", { src, alt: title, className: smooth ? "" : "pixels" }));
  return [element("small", {}, title), element("div", { className: "patches" }, ...images)];
}

function rangeChart(card, titles) {
  const { low, high } = card.range;
  const canvas = element("canvas", { className: "range", role: "img", ariaLabel: `Its usual range, ${number(low)} to ${number(high)}` });
  const pen = penFor(canvas, RANGE_WIDTH, 108);
  canvas.style.height = "auto";
  const inner = RANGE_WIDTH - 2 * RANGE_MARGIN;
  const bars = (values, draw) => values.forEach((value, index) => draw(value, RANGE_MARGIN + (index * inner) / values.length, inner / values.length - 1));
  const tallest = Math.max(1, ...card.counts);
  pen.fillStyle = "#59639a";
  bars(card.counts, (value, x, width) => pen.fillRect(x, 74, width, -40 * Math.sqrt(value / tallest)));
  bars(card.covered, (share, x, width) => {
    for (const [fillStyle, globalAlpha] of [[UNCOVERED, 1], ["#4aa3ff", share]]) {
      Object.assign(pen, { fillStyle, globalAlpha });
      pen.fillRect(x, 77, width, 12);
    }
  });
  Object.assign(pen, { globalAlpha: 1, font: font(13), textAlign: "center", fillStyle: "#b7bedb" });
  pen.fillText(number(low), RANGE_MARGIN, 104);
  pen.fillText(number(high), RANGE_MARGIN + inner, 104);
  Object.entries(card.marks).forEach(([pass, value], row) => {
    const x = clamp(RANGE_MARGIN + (inner * (value - low)) / (high - low || 1), 16, RANGE_WIDTH - 16);
    Object.assign(pen, { fillStyle: HUES[pass], font: font(14, 700), textAlign: "center" });
    pen.fillRect(x - 1, 33, 2.5, 58);
    const outside = value > high ? ", above its range" : value < low ? ", below its range" : "";
    const text = `${titles[pass]}: ${number(value)}${outside}`;
    const half = pen.measureText(text).width / 2;
    pen.fillText(text, clamp(x, half, RANGE_WIDTH - half), 13 + 15 * row);
  });
  return canvas;
}

function criterionRow({ spelling, colour, text, picture }) {
  const name = element("b", {}, spelling);
  name.style.color = colour;
  const image = picture && element("img", { src: picture, alt: `The image that first covered it under ${spelling}`, className: "pixels" });
  return element("div", { className: "covered-by" }, element("p", {}, name, ` ${text}`), image);
}

// `pick` is given another neuron's number, or null to close the card.
function neuronCard(card, titles, pick, canClose) {
  const first = card.neuron - card.channel;
  const channel = element("input", { type: "number", min: 0, max: card.width - 1, value: card.channel, ariaLabel: "Neuron" });
  channel.onkeydown = (event) => event.stopPropagation(); // the inspector would take the arrow keys for its own
  channel.onchange = () => pick(first + clamp(Math.round(Number(channel.value)), 0, card.width - 1));
  const close = canClose && element("button", { className: "close", ariaLabel: "Close the neuron", onclick: () => pick(null) }, "✕");
  const parts = [element("header", {}, element("b", {}, `${card.layer}, neuron`), channel, element("small", {}, `of ${card.width.toLocaleString("en")}`), close)];
  if (card.patches) {
    const { most, least, smooth } = card.patches;
    parts.push(...patchRow(`What excites it most, in ${card.patchesFrom}`, most, smooth), ...patchRow("And least", least, smooth));
  }
  if (card.range) {
    const covered = card.covered.length ? ` Blue sections are covered by ${card.coveredBy}.` : "";
    parts.push(element("small", {}, `Its usual range, on ${card.range.source}.${covered}`), rangeChart(card, titles));
  }
  parts.push(...(card.criteria ?? []).map(criterionRow), card.note && element("p", { className: "note" }, card.note));
  return element("section", { className: "card", ariaLabel: `${card.layer}, neuron ${card.channel}` }, ...parts.map((part) => part || null));
}
