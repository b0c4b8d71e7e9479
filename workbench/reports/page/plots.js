// The four plots: a runtime's lane along the graph, and an operand's channels, histogram and map.

const AXIS = 46;
const PANEL_HEIGHT = 116;

/** A logarithmic axis for all lanes, so that they can be compared. Zero lies on the floor. */
function laneAxis(runs, measure) {
  const values = runs
    .flatMap((run) => run.results.flatMap((r) => [r?.introduced, r?.accumulated]))
    .map((figures) => figures?.[measure])
    .filter((value) => value > 0);
  const powers = values.map(Math.log10);
  const top = measure === "share" ? 0 : Math.max(1, Math.ceil(largest(powers)));
  const bottom = Math.floor(powers.reduce((a, b) => Math.min(a, b), measure === "share" ? -3 : 0));
  const stride = Math.ceil((top - bottom + 1) / 4);
  const ticks = [];
  for (let power = top; power >= bottom; power -= stride) ticks.push(10 ** power);
  const floor = bottom - (top - bottom) / 8;
  return {
    ticks,
    name: (value) => (measure === "share" ? `${digits(value * 100)}%` : digits(value)),
    scale: (base, peak) => (value) =>
      value > 0 ? linear(floor, top, base, peak)(Math.log10(value)) : base,
  };
}

/** Gives a function that moves the cursor to a column. */
function drawLane(host, run, operands, { axis, measure, names, numbers, choose }) {
  const peak = names ? 22 : 6;
  const base = peak + 68;
  const drawing = new Drawing(host, base + (numbers ? 26 : 11));
  const { x, width, at } = columns(operands.length, AXIS, drawing.width);
  const y = axis.scale(base, peak);
  const levels = (kind) => run.results.map((result) => y(result?.[kind]?.[measure]));

  drawing.stairs("area", levels("accumulated"), x, base);
  for (const tick of axis.ticks) {
    drawing.line("grid", AXIS, y(tick), drawing.width, y(tick));
    drawing.label(axis.name(tick), AXIS - 6, y(tick) + 3.5, "end");
  }
  drawing.stairs("outline", levels("accumulated"), x);
  drawBlockEdges(drawing, operands, x, peak, base, names);
  drawVerdicts(drawing, run.results, levels("introduced"), { x, width, base });
  const named = operands.every(({ op }) => width > op.length * 7 + 24);
  for (const i of numbers ? sparse(operands.length, width) : []) {
    const { at: number, op } = operands[i];
    drawing.label(named ? `${number} ${op}` : number, x(i + 0.5), base + 23);
  }

  drawing.explain((px) => {
    const { at: number, op, name, block } = operands[at(px)];
    const { verdict = "no result", facts = {} } = run.results[at(px)] ?? {};
    const figures = ["introduced", "accumulated"].map((kind) => `${kind}: ${facts[kind] ?? "-"}`);
    const title = `${number} ${op} → ${name.length > 60 ? `${name.slice(0, 60)}…` : name}`;
    const lines = [title, block && `in ${block}`, `${verdict} ${facts.rules ?? ""}`, ...figures];
    return lines.filter(Boolean).join("\n");
  });
  drawing.svg.addEventListener("click", (event) => choose(at(drawing.place(event)[0])));
  if (operands.length === 1) return () => {};
  const cursor = drawing.box("cursor", 0, peak - 3, Math.max(width, 3), base - peak + 13);
  cursor.setAttribute("rx", 2);
  return (column) => cursor.setAttribute("x", x(column));
}

/** A bar up to each level, over a strip. Findings go last and stay visible among thousands. */
function drawVerdicts(drawing, results, levels, { x, width, base }) {
  const isFinding = (i) => ["unexplained", "unchecked"].includes(results[i].verdict);
  const order = [...results.keys()].filter((i) => results[i]);
  for (const i of order.sort((a, b) => isFinding(a) - isFinding(b))) {
    const mark = (across, top, height) => {
      const size = isFinding(i) ? Math.max(across, 3) : across;
      drawing.box(`toned ${results[i].verdict}`, x(i + 0.5) - size / 2, top, size, height);
    };
    if (levels[i] < base) mark(Math.min(width * 0.62, 36), levels[i], base - levels[i]);
    mark(width > 4 ? width - 1 : width, base + 3, 5);
  }
}

function drawBlockEdges(drawing, operands, x, peak, base, names) {
  const starts = [...operands.keys()].filter((i) => operands[i].block !== operands[i - 1]?.block);
  starts.forEach((start, n) => {
    const name = operands[start].block.split("/").at(-1);
    const room = Math.floor((x(starts[n + 1] ?? operands.length) - x(start) - 6) / 5.8);
    if (!name) return;
    drawing.line("guide", x(start), names ? 2 : peak, x(start), base);
    const words = name.length <= room ? name : `${name.slice(0, room - 1)}…`;
    if (names && room >= 4) drawing.label(words, x(start) + 4, 11, "start");
  });
}

/** Above, the error against the ideal value; below, the introduced mismatches. */
function drawChannels(host, channels, limits) {
  const count = Math.ceil(channels.count / channels.size);
  const series = (name) => channels[name] ?? Array(count).fill(0);
  const drawing = new Drawing(host, PANEL_HEIGHT);
  const { x, width, at } = columns(count, AXIS, drawing.width);
  const y = linear(-limits.below, limits.error, 68, 5);

  drawing.stairs("area", series("max").map(y), x, y(0));
  drawing.stairs("solid", series("rms").map(y), x, y(0));
  drawing.stairs("trace", series("mean").map(y), x);
  for (const tick of new Set([0, limits.error])) {
    drawing.label(digits(tick), AXIS - 6, y(tick) + 3.5, "end");
  }
  if (limits.error < 4) drawing.line("guide", AXIS, y(0.5), drawing.width, y(0.5));

  const base = 101;
  const height = linear(0, limits.mismatches, 0, 26);
  const gap = width > 3 ? 1 : 0;
  drawing.line("grid", AXIS, base, drawing.width, base);
  drawing.label("differ", AXIS - 6, base, "end");
  const most = largest(series("mismatches"));
  const bound = `≤ ${most < 1e5 ? most : digits(most)}`;
  drawing.label(most ? bound : "none", AXIS - 6, base - 13, "end");
  series("mismatches").forEach((mismatches, i) => {
    const size = Math.max(height(mismatches), 1.5);
    if (mismatches) drawing.box("toned", x(i) + gap / 2, base - size, width - gap, size);
  });
  for (const channel of sparse(channels.count, width / channels.size, 56)) {
    drawing.label(channel, x((channel + 0.5) / channels.size), base + 13);
  }

  drawing.explain((px) => {
    const i = at(px);
    const first = i * channels.size;
    const last = Math.min(first + channels.size, channels.count) - 1;
    const errors = ["max", "rms", "mean"].map((name) => `${name} ${series(name)[i]}`).join(", ");
    const title = last > first ? `the worst of channels ${first}–${last}` : `channel ${first}`;
    return `${title}\n${errors}\n${whole(series("mismatches")[i])} differ`;
  });
}

/** Perfect rounding fills exactly the half step on either side of zero. */
function drawHistogram(host, { low, high, counts }) {
  const drawing = new Drawing(host, PANEL_HEIGHT);
  const { x, width, at } = columns(counts.length, 6, drawing.width - 6);
  const position = linear(low, high, x(0), x(counts.length));
  const edge = (bin) => low + ((high - low) * bin) / counts.length;
  const base = 101;
  const height = linear(0, largest(counts), 0, base - 5);

  counts.forEach((count, bin) => {
    const size = Math.max(height(count), 1.5);
    const inside = Math.abs(edge(bin + 0.5)) < 0.5;
    if (count) drawing.box(inside ? "solid" : "toned", x(bin) + 0.5, base - size, width - 1, size);
  });
  drawing.line("grid", x(0), base, x(counts.length), base);
  for (const half of [-0.5, 0.5]) drawing.line("guide", position(half), 0, position(half), base);
  const ticks = [[low, `≤ ${low}`], [-0.5, "-0.5"], [0.5, "0.5"], [high, `≥ ${high}`]];
  for (const [tick, words] of ticks) drawing.label(words, position(tick), base + 13);

  const total = counts.reduce((a, b) => a + b, 0);
  drawing.explain((px) => {
    const bin = at(px);
    const from = bin ? digits(edge(bin)) : "−∞";
    const to = bin + 1 < counts.length ? digits(edge(bin + 1)) : "∞";
    return `${from} to ${to} steps\n${whole(counts[bin])} of ${whole(total)} sampled elements`;
  });
}

/** `size` positions cut into `count` cells, as the comparison cut them. */
function cells(count, size, from, to) {
  const length = Math.max(size, count);
  const start = (cell) => Math.ceil((cell * length) / count);
  const { x, at } = columns(length, from, to);
  return {
    x: (cell) => x(start(cell)),
    size: (cell) => start(cell + 1) - start(cell),
    at: (position) => Math.floor((at(position) * count) / length),
    span: (cell) => [...new Set([start(cell), start(cell + 1) - 1])].join("–"),
  };
}

/** Shaded by density: by count, the larger cells would show a pattern that is not there. */
function drawMap(host, { counts, rows, columns: across, height, width }) {
  const drawing = new Drawing(host, PANEL_HEIGHT);
  const h = cells(largest(counts.map((row) => row.length)), width, 22, 122);
  const v = cells(counts.length, height, 1, 101);
  const densities = counts.map((row, r) => row.map((count, c) => count / v.size(r) / h.size(c)));
  const densest = largest(densities.flat());

  drawing.box("wash", 22, 1, 100, 100);
  densities.forEach((row, r) =>
    row.forEach((density, c) => {
      if (!density) return;
      const cell = drawing.box("toned", h.x(c), v.x(r), h.x(c + 1) - h.x(c), v.x(r + 1) - v.x(r));
      cell.setAttribute("opacity", 0.2 + (0.8 * density) / densest);
      cell.setAttribute("shape-rendering", "crispEdges");
    }),
  );
  drawing.label(`${across} ${width} →`, 72, 114);
  drawing.label(`← ${rows} ${height}`, -51, 15).setAttribute("transform", "rotate(-90)");
  drawing.explain((px, py) => {
    const [r, c] = [v.at(py), h.at(px)];
    return `${rows} ${v.span(r)}, ${across} ${h.span(c)}\n${whole(counts[r]?.[c] ?? 0)} differ`;
  });
}
