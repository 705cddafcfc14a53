// HTML that the server has escaped, in which any button with data-pick reports its value when pressed.

export default function ({ data, parentElement, setTriggerValue }) {
  const node = parentElement.querySelector(".fl-picker") ?? parentElement.appendChild(document.createElement("div"));
  node.className = "fl-picker";
  if (node.shown !== data.html) {
    const buttons = () => [...node.querySelectorAll("[data-pick]")];
    const focused = buttons().indexOf(document.activeElement);
    node.innerHTML = node.shown = data.html;
    buttons()[focused]?.focus();
  }
  node.onclick = (event) => {
    const button = event.target.closest("[data-pick]");
    if (button) setTriggerValue("picked", button.dataset.pick);
  };
}
