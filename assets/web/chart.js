// Redraws one Plotly chart in place. Remounting it would flicker and lose the viewer's zoom.

function loadPlotly() {
  window.fuzzlensPlotly ??= new Promise((resolve, reject) => {
    const script = document.createElement("script");
    script.src = "fuzzlens/plotly.min.js";
    script.onload = () => resolve(window.Plotly);
    script.onerror = () => {
      window.fuzzlensPlotly = null;
      reject(new Error("The dashboard did not serve plotly.js"));
    };
    document.head.append(script);
  });
  return window.fuzzlensPlotly;
}

const CONFIG = {
  displaylogo: false,
  showSendToCloud: false,
  modeBarButtonsToRemove: ["select2d", "lasso2d", "autoScale2d", "zoomIn2d", "zoomOut2d"],
};

function mount(parent) {
  const node = document.createElement("div");
  node.className = "fl-chart";
  node.setAttribute("role", "figure");
  parent.append(node);
  const observer = new ResizeObserver(() => {
    if (!node.isConnected) {
      observer.disconnect();
      window.Plotly?.purge(node);
    } else if (node.layout && node.offsetWidth) {
      window.Plotly.Plots.resize(node);
    }
  });
  observer.observe(node);
  // Redrawing what is scrolled out of sight would only take the processor from the campaign.
  new IntersectionObserver((changes) => {
    node.unseen = !changes.at(-1).isIntersecting;
    draw(node);
  }).observe(node);
  // A redraw in the middle of a drag would cancel the zoom being made.
  node.onpointerdown = () => {
    node.dragging = true;
    const release = () => setTimeout(() => ((node.dragging = false), draw(node)), 100);
    for (const event of ["pointerup", "pointercancel"]) window.addEventListener(event, release, { once: true });
  };
  return node;
}

async function draw(node) {
  const Plotly = await loadPlotly();
  if (!node.pending || node.dragging || !node.isConnected || (node.unseen && node.layout)) return;
  const { data, layout, toolbar } = node.pending;
  node.pending = null;
  layout.font = { ...layout.font, family: getComputedStyle(node).fontFamily };
  await Plotly.react(node, data, layout, { ...CONFIG, displayModeBar: toolbar ? "hover" : false });
  if (!node.listening && node.on) listen(node);
}

// A click sends the point's customdata, and a dragged box its edges.
function listen(node) {
  node.listening = true;
  node.on("plotly_click", ({ points }) => {
    const point = points.find((each) => each.customdata != null);
    if (point) node.send({ point: point.customdata });
  });
  node.on("plotly_selected", (event) => event?.range && node.send({ box: [...event.range.x, ...event.range.y] }));
}

export default function ({ data, parentElement, setTriggerValue }) {
  if (!data.figure) return void loadPlotly().catch(() => {}); // a real chart will try again, and say so
  const node = parentElement.querySelector(".fl-chart") ?? mount(parentElement);
  node.setAttribute("aria-label", data.alt);
  node.send = (picked) => setTriggerValue("picked", picked);
  node.style.height = `${data.figure.layout.height}px`;
  node.pending = { ...structuredClone(data.figure), toolbar: data.toolbar };
  draw(node);
}
