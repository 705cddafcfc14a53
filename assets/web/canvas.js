// A black square to draw on in white. It sends the picture as a PNG while the pen moves, and when it is lifted.

const SIDE = 224;
const SEND_EVERY = 250; // milliseconds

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
  let sentAt = 0;
  canvas.onpointerdown = (event) => {
    sentAt = event.timeStamp;
    canvas.setPointerCapture(event.pointerId);
    pen.beginPath();
    pen.moveTo(...position(event).map((value) => value + 0.01)); // so that a tap leaves a dot
    draw(event);
  };
  canvas.onpointermove = (event) => {
    if (!canvas.hasPointerCapture(event.pointerId)) return;
    draw(event);
    if (event.timeStamp - sentAt < SEND_EVERY) return;
    sentAt = event.timeStamp;
    node.send(canvas.toDataURL());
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
