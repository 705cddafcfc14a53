// A seed under its finding. A slider wipes from one to the other, and Blink swaps them for as long as it is on.

function mount(parent) {
  const node = parent.appendChild(document.createElement("div"));
  node.className = "fl-compare";
  node.innerHTML = `<div class="fl-wipe"><img><img><i></i><b>Seed</b><b>Result</b></div>
    <div><input type="range" min="0" max="100" value="50" aria-label="Wipe between the seed and the result">
    <button type="button" aria-pressed="false">Blink</button></div>`;
  const [slider, blink] = node.querySelectorAll("input, button");
  const set = (percent, blinking) => {
    slider.value = percent;
    node.style.setProperty("--fl-wipe", `${slider.value}%`);
    blink.setAttribute("aria-pressed", node.classList.toggle("fl-blinking", blinking));
  };
  slider.oninput = () => set(slider.value, false);
  blink.onclick = () => set(slider.value, !node.classList.contains("fl-blinking"));
  node.firstChild.onpointermove = (event) => {
    const box = node.firstChild.getBoundingClientRect();
    if (event.buttons) set((100 * (event.clientX - box.left)) / box.width, false);
  };
  set(0, false); // a verdict is on the whole result
  return node;
}

export default function ({ data, parentElement }) {
  const node = parentElement.querySelector(".fl-compare") ?? mount(parentElement);
  const className = `fl-pixels${data.smooth ? " fl-smooth" : ""}`;
  node.querySelectorAll("img").forEach((image, place) => Object.assign(image, data.images[place], { className, draggable: false }));
}
