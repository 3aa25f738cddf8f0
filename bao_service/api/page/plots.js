// Line plots as SVG, drawn at the width that they are shown.

const COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"];
const HEIGHT = 220;
const MARGIN = { left: 58, right: 16, top: 8, bottom: 38 };

function shape(tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

function extent(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) {
    if (value !== null) [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  if (low > high) return [0, 1];
  return high - low > 1e-9 * Math.abs(high) ? [low, high] : [low - 0.5, high + 0.5];
}

function ticks([low, high]) {
  const rough = (high - low) / 6;
  const decade = 10 ** Math.floor(Math.log10(rough));
  const step = decade * [1, 2, 5, 10].find((factor) => factor * decade >= rough);
  const first = Math.ceil(low / step);
  const count = Math.floor(high / step) - first + 1;
  return Array.from({ length: count }, (_, i) => Number(((first + i) * step).toPrecision(12)));
}

/** Draw lines, each a list of [x, y], in the colours of their chains. */
function plot(target, lines, label) {
  const width = target.clientWidth;
  const [right, bottom] = [width - MARGIN.right, HEIGHT - MARGIN.bottom];
  const [xs, ys] = [0, 1].map((axis) => extent(lines.flat().map((point) => point[axis])));
  const x = (value) => MARGIN.left + ((value - xs[0]) / (xs[1] - xs[0])) * (right - MARGIN.left);
  const y = (value) => bottom - ((value - ys[0]) / (ys[1] - ys[0])) * (bottom - MARGIN.top);
  const svg = shape("svg", { viewBox: `0 0 ${width} ${HEIGHT}`, role: "img" });
  const write = (text, x, y, anchor) =>
    svg.append(shape("text", { x, y, "text-anchor": anchor }, text));
  for (const tick of ticks(xs)) {
    svg.append(shape("path", { class: "grid", d: `M${x(tick)},${MARGIN.top}V${bottom}` }));
    write(tick, x(tick), bottom + 16, "middle");
  }
  for (const tick of ticks(ys)) {
    svg.append(shape("path", { class: "grid", d: `M${MARGIN.left},${y(tick)}H${right}` }));
    write(tick, MARGIN.left - 6, y(tick) + 4, "end");
  }
  write(label, (MARGIN.left + right) / 2, HEIGHT - 4, "middle");
  lines.forEach((line, index) => {
    const points = line.filter(([, b]) => b !== null).map(([a, b]) => `${x(a)},${y(b)}`);
    const stroke = chainColour(index);
    svg.append(shape("polyline", { points: points.join(" "), fill: "none", stroke }));
  });
  target.replaceChildren(svg);
}

export function chainColour(index) {
  return COLOURS[index % COLOURS.length];
}

/** A long trace keeps the extremes within each pixel, so that no excursion is thinned away. */
export function plotTrace(target, chains, first) {
  const stride = Math.ceil(chains[0].length / target.clientWidth);
  const lines = chains.map((draws) => {
    if (stride <= 2) return draws.map((value, i) => [first + i, value]);
    const points = [];
    for (let i = 0; i < draws.length; i += stride) {
      const values = draws.slice(i, i + stride).filter((value) => value !== null);
      if (values.length) points.push([first + i, Math.min(...values)], [first + i, Math.max(...values)]);
    }
    return points;
  });
  plot(target, lines, first < 0 ? "draw (warm-up below 0)" : "draw");
}

/** One normalised histogram for each chain, which shows whether they agree. */
export function plotPosterior(target, chains, name) {
  const [low, high] = extent(chains.flat());
  const bins = Math.min(40, Math.max(5, Math.round(Math.sqrt(chains[0].length))));
  const width = (high - low) / bins;
  const lines = chains.map((draws) => {
    const density = Array(bins).fill(0);
    for (const value of draws.filter((value) => value !== null)) {
      density[Math.min(bins - 1, Math.floor((value - low) / width))] += 1 / (draws.length * width);
    }
    const steps = density.flatMap((height, i) => [i, i + 1].map((j) => [low + j * width, height]));
    return [[low, 0], ...steps, [high, 0]];
  });
  plot(target, lines, name);
}

export function plotAutocorrelation(target, rho) {
  plot(target, [rho.map((value, lag) => [lag, value])], "lag");
}
