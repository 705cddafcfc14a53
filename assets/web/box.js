// A picture on which a drag draws a box. Its end sends the box as shares of the picture: x, y, width and height.

function mount(parent) {
  const node = parent.appendChild(document.createElement("div"));
  node.innerHTML = `<img class="fl-pixels" draggable="false" alt="The image. Drag across it to draw a box."><i hidden></i>`;
  const [image, frame] = node.children;
  let start = null;
  const position = (event) => {
    const { left, top, width, height } = image.getBoundingClientRect();
    return [(event.clientX - left) / width, (event.clientY - top) / height].map((share) => Math.min(1, Math.max(0, share)));
  };
  const boxTo = (event) => {
    const end = position(event);
    return [...start.map((share, axis) => Math.min(share, end[axis])), ...start.map((share, axis) => Math.abs(share - end[axis]))];
  };
  const show = (box) => {
    const [left, top, width, height] = box.map((share) => `${100 * share}%`);
    Object.assign(frame.style, { left, top, width, height });
    frame.hidden = false;
  };
  node.onpointerdown = (event) => {
    node.setPointerCapture(event.pointerId);
    start = position(event);
  };
  node.onpointermove = (event) => start && show(boxTo(event));
  node.onpointerup = (event) => {
    if (start) node.send(boxTo(event));
    start = null;
  };
  return node;
}

export default function ({ data, parentElement, setStateValue }) {
  const node = parentElement.querySelector(".fl-box") ?? mount(parentElement);
  node.className = data.smooth ? "fl-box fl-smooth" : "fl-box";
  node.firstChild.src = data.src;
  node.send = (box) => setStateValue("box", box);
}
