// A black square to draw on in white. Each stroke's end sends the picture as a PNG.

const SIDE = 224;

function mount(parent) {
  const node = parent.appendChild(document.createElement("div"));
  node.className = "fl-canvas";
  node.innerHTML = `<canvas width="${SIDE}" height="${SIDE}" role="img" aria-label="A square to draw on"></canvas>
    <button type="button">Clear</button>`;
  const [canvas, clear] = node.children;
  const pen = canvas.getContext("2d");
  Object.assign(pen, { strokeStyle: "white", lineWidth: SIDE / 11, lineCap: "round", lineJoin: "round" });
  pen.fillRect(0, 0, SIDE, SIDE);
  const position = (event) => [event.offsetX, event.offsetY].map((offset) => (offset * SIDE) / canvas.clientWidth);
  const draw = (event) => {
    pen.lineTo(...position(event));
    pen.stroke();
  };
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    pen.beginPath();
    pen.moveTo(...position(event).map((value) => value + 0.01)); // so that a tap leaves a dot
    draw(event);
  };
  canvas.onpointermove = (event) => {
    if (canvas.hasPointerCapture(event.pointerId)) draw(event);
  };
  canvas.onpointerup = () => node.send(canvas.toDataURL());
  clear.onclick = () => {
    pen.fillRect(0, 0, SIDE, SIDE);
    node.send("");
  };
  return node;
}

export default function ({ parentElement, setStateValue }) {
  const node = parentElement.querySelector(".fl-canvas") ?? mount(parentElement);
  node.send = (picture) => setStateValue("picture", picture);
}
