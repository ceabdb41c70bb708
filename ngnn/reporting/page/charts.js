const WIDTH = 600, HEIGHT = 320, LEFT = 58, RIGHT = 16, TOP = 12, BOTTOM = 42;

function add(parent, tag, attributes = {}, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

// Maps values to pixels, and offers round ticks. Values that span a wide range get a log scale.
function axis(values, from, to, mayBeLog) {
  let low = Math.min(...values), high = Math.max(...values);
  const log = mayBeLog && low > 0 && high / low > 20;
  const warp = log ? Math.log10 : (value) => value;
  [low, high] = [warp(low), warp(high)];
  const margin = (high - low) * 0.05 || Math.abs(high) * 0.1 || 1;
  [low, high] = [low - margin, high + margin];

  const ticks = [];
  if (log) {
    for (let power = Math.floor(low); power <= high; power++)
      ticks.push(...(high - low > 3 ? [1] : [1, 2, 5]).map((digit) => digit * 10 ** power));
  } else {
    const unit = 10 ** Math.floor(Math.log10((high - low) / 7));
    const step = [1, 2, 5, 10].map((digit) => digit * unit).find((size) => (high - low) / size <= 7);
    for (let index = Math.ceil(low / step); index * step <= high; index++) ticks.push(index * step);
  }
  return {
    at: (value) => from + ((warp(value) - low) / (high - low)) * (to - from),
    ticks: ticks.filter((tick) => warp(tick) >= low && warp(tick) <= high),
    suffix: log ? ", log scale" : "",
  };
}

// Clears the picture and draws its axes. Returns nothing if there is nothing to plot.
function frame(svg, xs, ys, xLabel, yLabel, logAxis) {
  svg.replaceChildren();
  svg.setAttribute("viewBox", `0 0 ${WIDTH} ${HEIGHT}`);
  const label = (x, y, text, anchor = "middle") => add(svg, "text", { x, y, "text-anchor": anchor }, text);
  if (!xs.length) {
    label(WIDTH / 2, HEIGHT / 2, "Nothing to plot");
    return null;
  }
  const right = WIDTH - RIGHT, bottom = HEIGHT - BOTTOM;
  const x = axis(xs, LEFT, right, logAxis === "x"), y = axis(ys, bottom, TOP, logAxis === "y");
  const short = (tick) => Number(tick.toPrecision(6));
  for (const tick of x.ticks) {
    add(svg, "line", { class: "grid", x1: x.at(tick), x2: x.at(tick), y1: TOP, y2: bottom });
    label(x.at(tick), bottom + 16, short(tick));
  }
  for (const tick of y.ticks) {
    add(svg, "line", { class: "grid", x1: LEFT, x2: right, y1: y.at(tick), y2: y.at(tick) });
    label(LEFT - 6, y.at(tick) + 4, short(tick), "end");
  }
  label((LEFT + right) / 2, HEIGHT - 8, xLabel + x.suffix);
  label(-(TOP + bottom) / 2, 11, yLabel + y.suffix).setAttribute("transform", "rotate(-90)");
  return [x.at, y.at];
}

function mark(svg, series, tooltip) {
  const group = add(svg, "g", { "data-series": series.index, stroke: series.colour, fill: series.colour });
  add(group, "title", {}, tooltip);
  return group;
}

function drawCurves(svg, allSeries, curve, yLabel) {
  const shown = allSeries.filter((series) => series.curves[curve]?.length);
  const points = shown.flatMap((series) => series.curves[curve]);
  const logAxis = yLabel.includes("%") ? "" : "y";
  const scales = frame(svg, points.map((p) => p[0]), points.map((p) => p[1]), "Epoch", yLabel, logAxis);
  if (!scales) return;
  const [x, y] = scales;
  for (const series of shown) {
    const pixels = series.curves[curve].map(([epoch, value]) => [x(epoch), y(value)]);
    const group = mark(svg, series, series.label);
    add(group, "path", { d: "M" + pixels.join("L") });
    add(group, "circle", { cx: pixels.at(-1)[0], cy: pixels.at(-1)[1], r: 2 });
  }
}

function drawCost(svg, allSeries, yLabel) {
  const shown = allSeries.filter((series) => series.seconds && series.test !== null);
  const ys = shown.flatMap(({ test, std }) => [test - std, test + std]);
  const scales = frame(svg, shown.map((series) => series.seconds), ys, "Seconds per epoch", yLabel, "x");
  if (!scales) return;
  const [x, y] = scales;
  for (const series of shown) {
    const { label, text, seconds, test, std } = series;
    const group = mark(svg, series, `${label}: ${text}, ${seconds.toPrecision(3)} s per epoch`);
    add(group, "line", { x1: x(seconds), x2: x(seconds), y1: y(test - std), y2: y(test + std), opacity: 0.6 });
    add(group, "circle", { cx: x(seconds), cy: y(test), r: 4.5 });
  }
}
