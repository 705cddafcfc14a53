// A seed under its finding. A slider wipes from one to the other, and Blink swaps them for as long as it is on.

function mount(parent) {
  const node = parent.appendChild(document.createElement("div"));
  node.className = "fl-compare";
  node.innerHTML = `
    <div class="fl-wipe">
      <img alt="The seed" draggable="false"><img alt="The result" draggable="false"><i></i><b>Seed</b><b>Result</b>
    </div>
    <div>
      <input type="range" min="0" max="100" aria-label="Wipe between the seed and the result">
      <button type="button" aria-pressed="false">Blink</button>
    </div>`;
  const pictures = node.querySelector(".fl-wipe");
  const slider = node.querySelector("input");
  const blink = node.querySelector("button");

  function setBlinking(isOn) {
    node.classList.toggle("fl-blinking", isOn);
    blink.setAttribute("aria-pressed", isOn);
  }

  function wipeTo(percent) {
    slider.value = percent; // which keeps it between 0 and 100
    node.style.setProperty("--fl-wipe", `${slider.value}%`);
    setBlinking(false);
  }

  slider.oninput = () => wipeTo(slider.value);
  blink.onclick = () => setBlinking(!node.classList.contains("fl-blinking"));
  pictures.onpointermove = (event) => {
    const box = pictures.getBoundingClientRect();
    if (event.buttons) wipeTo((100 * (event.clientX - box.left)) / box.width);
  };
  wipeTo(0); // a verdict is on the whole result
  return node;
}

export default function ({ data, parentElement }) {
  const node = parentElement.querySelector(".fl-compare") ?? mount(parentElement);
  const [seed, result] = node.querySelectorAll("img");
  seed.src = data.seed;
  result.src = data.result;
  for (const image of [seed, result]) image.className = data.smooth ? "fl-pixels fl-smooth" : "fl-pixels";
}
