// Saves a text as a file, once for each `data.click`. The page makes the text after the click, from its newest values.

export default function ({ data }) {
  if (window.fuzzlensDownloaded === data.click) return;
  window.fuzzlensDownloaded = data.click;
  const address = URL.createObjectURL(new Blob([data.text], { type: "text/plain" }));
  Object.assign(document.createElement("a"), { href: address, download: data.name }).click();
  setTimeout(() => URL.revokeObjectURL(address), 60_000);
}
