// Runs the page again when its connection comes back. After a restart the server knows none of the page's buttons,
// and would spend the first click on learning them.

export default function ({ setTriggerValue }) {
  const app = document.querySelector("[data-test-connection-state]");
  if (!app) return;
  const observer = new MutationObserver(() => {
    if (app.dataset.testConnectionState === "CONNECTED") setTriggerValue("picked", Date.now());
  });
  observer.observe(app, { attributeFilter: ["data-test-connection-state"] });
  return () => observer.disconnect();
}
