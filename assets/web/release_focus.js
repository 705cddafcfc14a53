// A slider or a tab that has the focus takes the keys for itself. After a click on one, the dialog gets them back.
// Whoever reaches one with the keyboard keeps it.

function release(event) {
  const control = event.target.closest("[role=dialog] :is([role=tab], input[type=range])");
  if (control) setTimeout(() => control.closest("[role=dialog]")?.focus());
}

export default function () {
  document.addEventListener("pointerup", release, true);
  return () => document.removeEventListener("pointerup", release, true);
}
