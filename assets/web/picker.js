// HTML that the server has escaped, in which any button with data-pick reports its value when pressed.

function replaceKeepingFocus(node, html) {
  const buttons = () => [...node.querySelectorAll("[data-pick]")];
  const focused = buttons().indexOf(document.activeElement);
  node.innerHTML = html;
  buttons()[focused]?.focus();
}

export default function ({ data, parentElement, setTriggerValue }) {
  const node = parentElement.querySelector(".fl-picker") ?? parentElement.appendChild(document.createElement("div"));
  node.className = "fl-picker";
  if (node.shownHtml !== data.html) {
    node.shownHtml = data.html;
    replaceKeepingFocus(node, data.html);
  }
  node.onclick = (event) => {
    const button = event.target.closest("[data-pick]");
    if (button) setTriggerValue("picked", button.dataset.pick);
  };
}
