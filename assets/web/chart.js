// Redraws one Plotly chart in place. Remounting it would flicker and lose the viewer's zoom.

const RETRY_MILLISECONDS = 1000;

// Resolves when plotly.js has loaded. It keeps asking, because the dashboard may be restarting.
function loadPlotly() {
  window.fuzzlensPlotly ??= new Promise(requestPlotly);
  return window.fuzzlensPlotly;
}

function requestPlotly(onLoaded) {
  const script = document.createElement("script");
  script.src = "fuzzlens/plotly.min.js";
  script.onload = () => onLoaded(window.Plotly);
  script.onerror = () => {
    script.remove();
    setTimeout(() => requestPlotly(onLoaded), RETRY_MILLISECONDS);
  };
  document.head.append(script);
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
      node.Plotly?.purge(node);
    } else if (node.layout && node.offsetWidth) {
      node.Plotly.Plots.resize(node);
    }
  });
  observer.observe(node);
  // Redrawing what is scrolled out of sight would only take the processor from the campaign.
  new IntersectionObserver((changes) => {
    node.outOfSight = !changes.at(-1).isIntersecting;
    draw(node);
  }).observe(node);
  // A redraw in the middle of a drag would cancel the zoom being made.
  node.onpointerdown = () => {
    node.dragging = true;
    const resume = () => {
      node.dragging = false;
      draw(node);
    };
    const release = () => setTimeout(resume, 100); // after Plotly has handled the same event
    for (const event of ["pointerup", "pointercancel"]) window.addEventListener(event, release, { once: true });
  };
  return node;
}

async function draw(node) {
  const Plotly = await loadPlotly();
  const hasBeenDrawn = Boolean(node.layout);
  const mustWait = node.dragging || (node.outOfSight && hasBeenDrawn);
  if (!node.pending || !node.isConnected || mustWait) return;
  const { data, layout, toolbar } = node.pending;
  node.pending = null;
  node.Plotly = Plotly; // st.plotly_chart brings another copy, which may take over window.Plotly
  layout.font = { ...layout.font, family: getComputedStyle(node).fontFamily };
  await Plotly.react(node, data, layout, { ...CONFIG, displayModeBar: toolbar ? "hover" : false });
  if (!node.listening && node.on) listen(node);
}

// A click sends the point's customdata, and a dragged box its edges.
function listen(node) {
  node.listening = true;
  node.on("plotly_click", ({ points }) => {
    const point = points.find((candidate) => candidate.customdata != null);
    if (point) node.send({ point: point.customdata });
  });
  node.on("plotly_selected", (event) => {
    if (event?.range) node.send({ box: [...event.range.x, ...event.range.y] });
  });
}

export default function ({ data, parentElement, setTriggerValue }) {
  if (!data.figure) {
    // With no figure, the component only loads plotly.js ahead of time.
    loadPlotly();
    return;
  }
  const node = parentElement.querySelector(".fl-chart") ?? mount(parentElement);
  node.setAttribute("aria-label", data.alt);
  node.send = (picked) => setTriggerValue("picked", picked);
  node.style.height = `${data.figure.layout.height}px`;
  node.pending = { ...structuredClone(data.figure), toolbar: data.toolbar };
  draw(node);
}
