// Pause, Resume and Stop. A click is a request of its own, so it does not depend on the page's Streamlit session.

function makeButton({ action, label, icon, hint }) {
  const button = Object.assign(document.createElement("button"), { type: "button", title: hint });
  button.dataset.action = action;
  const symbol = Object.assign(document.createElement("i"), { textContent: icon, ariaHidden: "true" });
  button.append(symbol, label);
  return button;
}

function makeQuestion() {
  const dialog = document.createElement("dialog");
  dialog.innerHTML = `
    <form method="dialog">
      <p></p>
      <div><button value="" autofocus>Cancel</button><button value="stop">Stop for good</button></div>
    </form>`;
  return dialog;
}

function mount(parent, buttons) {
  const node = parent.appendChild(document.createElement("div"));
  node.className = "fl-controls";
  // Every button is made once and then only shown or hidden. One that was replaced under the pointer would lose a click.
  node.buttons = new Map(buttons.map((button) => [button.action, makeButton(button)]));
  node.notice = Object.assign(document.createElement("span"), { role: "alert" });
  node.question = makeQuestion();
  node.append(node.notice, ...node.buttons.values(), node.question);
  return node;
}

// Resolves to why the dashboard refused, or to "" if it acted.
async function send(command) {
  const response = await fetch("fuzzlens/control", {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(command),
  });
  const answer = await response.json();
  return answer.refusal;
}

export default function ({ data, parentElement, setTriggerValue }) {
  const node = parentElement.querySelector(".fl-controls") ?? mount(parentElement, data.buttons);

  async function carryOut(action) {
    node.notice.textContent = "";
    try {
      const refusal = await send({ run: data.run, action, secret: data.secret });
      setTriggerValue("answered", { refusal });
    } catch {
      node.notice.textContent = "The dashboard does not answer.";
    }
  }

  function press(action, event) {
    if (event.detail > 1) return; // the second half of a double click, which may land on the next state's button
    if (action === "stop") node.question.showModal();
    else carryOut(action);
  }

  node.question.querySelector("p").textContent = data.question;
  node.question.querySelector("[value=stop]").onclick = (event) => {
    if (event.detail > 1) event.preventDefault();
    else carryOut("stop");
  };
  for (const [action, button] of node.buttons) {
    button.hidden = !data.offered.includes(action);
    button.onclick = (event) => press(action, event);
  }
}
