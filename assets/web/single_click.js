// Drops the second half of a double click on the buttons that `data.selector` matches.

export default function ({ data }) {
  window.fuzzlensSingleClick ??= new Set();
  if (window.fuzzlensSingleClick.has(data.selector)) return;
  window.fuzzlensSingleClick.add(data.selector);
  const drop = (event) => {
    if (event.detail > 1 && event.target.closest(data.selector)) event.stopPropagation();
  };
  document.addEventListener("click", drop, true);
}
