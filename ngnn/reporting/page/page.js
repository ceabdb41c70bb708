const COLOURS = ["#4269d0", "#e8891c", "#e0453a", "#3ca951", "#a463f2", "#22a6b3",
                 "#e86fb0", "#9c6b4e", "#a3a521", "#7f8794", "#7db3f0", "#1f7a5c"];
const all = (root, selector) => [...root.querySelectorAll(selector)];

// Rows stay in their section, and those without a number stay at its end.
function sortBy(header) {
  const table = header.closest("table");
  const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of all(table, "th[aria-sort]")) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const compare = (first, second) => {
    const [a, b] = [first, second].map((row) => row.cells[header.cellIndex]);
    if (header.classList.contains("text"))
      return sign * a.textContent.localeCompare(b.textContent, "en", { numeric: true });
    const [x, y] = [a, b].map((cell) => parseFloat(cell.dataset.value));
    return isNaN(x) - isNaN(y) || sign * (x - y) || 0;
  };
  for (const body of table.tBodies) body.append(...all(body, ".line").sort(compare));
}

// A row stays if every word is in it, in the name of its section or in that of its data set.
function filter(query) {
  const words = query.toLowerCase().split(/\s+/);
  const hideIfEmpty = (element) => (element.hidden = !element.querySelector(".line:not([hidden])"));
  for (const row of all(document, ".line")) {
    const parts = [...row.cells, row.parentNode.querySelector(".section"), row.closest("section").querySelector("h2")];
    const text = parts.map((part) => part?.textContent ?? "").join(" ").toLowerCase();
    row.hidden = !words.every((word) => text.includes(word));
  }
  all(document, "tbody, details, section").forEach(hideIfEmpty);
  document.getElementById("nothing").hidden = !!document.querySelector("section:not([hidden])");
}

const colourOf = new Map();

function swatch(colour) {
  const dot = document.createElement("span");
  dot.className = "swatch";
  dot.style.background = colour;
  return dot;
}

// Links a leaderboard to its charts, and returns the function that redraws them.
function connect(board, chart) {
  const rows = all(board, ".leaderboard .line");
  const select = board.querySelector("select");
  const allSeries = chart.series.flatMap((series, index) => (series ? [{ ...series, index }] : []));
  for (const series of allSeries) {
    if (!colourOf.has(series.label)) colourOf.set(series.label, COLOURS[colourOf.size % COLOURS.length]);
    series.colour = colourOf.get(series.label);
    series.key = document.createElement("li");
    series.key.append(swatch(series.colour), series.label);
    board.querySelector(".legend").append(series.key);
    rows[series.index].cells[0].prepend(swatch(series.colour));
    rows[series.index].dataset.series = series.key.dataset.series = series.index;
  }
  board.addEventListener("pointerover", (event) => {
    const active = event.target.closest("[data-series]")?.dataset.series;
    for (const group of all(board, "svg [data-series]"))
      group.classList.toggle("faded", active !== undefined && group.dataset.series !== active);
  });
  const draw = () => {
    for (const series of allSeries) series.key.hidden = rows[series.index].hidden;
    const shown = allSeries.filter((series) => !series.key.hidden);
    const yLabel = select.value.endsWith("score") ? chart.metric : "Loss";
    drawCurves(board.querySelector(".curves svg"), shown, select.value, yLabel);
    drawCost(board.querySelector(".cost svg"), shown, chart.metric);
  };
  select.addEventListener("change", draw);
  return draw;
}

const charts = JSON.parse(document.getElementById("charts").textContent);
const redraws = all(document, ".board").flatMap((board, index) => (charts[index] ? [connect(board, charts[index])] : []));
const input = document.getElementById("filter");
const refresh = () => {
  filter(input.value);
  redraws.forEach((draw) => draw());
};
input.addEventListener("input", refresh);
for (const header of all(document, "thead th")) header.addEventListener("click", () => sortBy(header));
refresh();
