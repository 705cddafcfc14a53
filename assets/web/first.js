// Runs before Streamlit's front end does.

// One click or key is at most one step of Back. Streamlit would add a step for every change of the URL, such as a
// default that a page fills in, and Back would then pass through states that nobody saw.
let mayAddStep = false;
let hasActed = false;
for (const type of ["pointerup", "keydown"]) addEventListener(type, () => (mayAddStep = hasActed = true), true);
addEventListener("popstate", () => (mayAddStep = false));
const addStep = history.pushState.bind(history);
const withoutDraft = (address) => {
  const url = new URL(address, location);
  url.searchParams.delete("draft"); // what is typed into a form is no step
  return url.href;
};
history.pushState = (state, unused, address) => {
  const isStep = mayAddStep && withoutDraft(address) !== withoutDraft(location);
  if (isStep) addStep(state, unused, address);
  else history.replaceState(state, unused, address);
  if (isStep) mayAddStep = false;
};

// The error that a click brings is scrolled into view.
const errors = document.getElementsByClassName("stAlert");
const seen = new WeakSet();
new MutationObserver(() => {
  for (const alert of errors) {
    if (seen.has(alert) || !alert.querySelector("[data-testid=stAlertContentError]")) continue;
    seen.add(alert);
    if (hasActed) alert.scrollIntoView({ block: "nearest" });
  }
}).observe(document, { subtree: true, childList: true });
