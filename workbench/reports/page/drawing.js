// Elements, SVG and scales. Text only ever enters the page as a text node.

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/** Values to positions. Values outside the domain stay at its ends. */
function linear(low, high, from, to) {
  const share = (value) => Math.min(1, Math.max(0, (value - low) / (high - low || 1)));
  return (value) => from + share(value) * (to - from);
}

const largest = (values) => values.reduce((a, b) => Math.max(a, b), 0);
const digits = (value) =>
  Math.abs(value) >= 1e5 ? value.toExponential(0).replace("+", "") : `${+value.toPrecision(3)}`;
const whole = (value) => value.toLocaleString("en-US");

/** An SVG as wide as its host, in which one unit is one pixel. */
class Drawing {
  constructor(host, height) {
    this.width = host.clientWidth;
    this.svg = document.createElementNS("http://www.w3.org/2000/svg", "svg");
    this.svg.setAttribute("width", "100%");
    this.svg.setAttribute("height", height);
    host.replaceChildren(this.svg);
  }

  add(tag, attributes) {
    const shape = document.createElementNS(this.svg.namespaceURI, tag);
    for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
    return this.svg.appendChild(shape);
  }

  box(kind, x, y, width, height) {
    return this.add("rect", { class: kind, x, y, width: Math.max(width, 0.5), height });
  }

  line(kind, x1, y1, x2, y2) {
    this.add("line", { class: kind, x1, y1, x2, y2, "shape-rendering": "crispEdges" });
  }

  label(words, x, y, anchor = "middle") {
    const label = this.add("text", { x, y, "text-anchor": anchor });
    label.textContent = words;
    return label;
  }

  /** A level for each column, from x(i) to x(i + 1); filled down to `base` if there is one. */
  stairs(kind, levels, x, base) {
    const treads = levels.map((level, i) => `V${level.toFixed(1)}H${x(i + 1).toFixed(1)}`).join("");
    const end = base === undefined ? "" : `V${base}Z`;
    this.add("path", { class: kind, d: `M${x(0)} ${base ?? levels[0]}${treads}${end}` });
  }

  /** `describe` is given the pointer's place in the drawing, and gives the words to show. */
  explain(describe) {
    const tip = document.getElementById("tip");
    this.svg.addEventListener("pointerleave", () => (tip.hidden = true));
    this.svg.addEventListener("pointermove", (event) => {
      tip.textContent = describe(...this.place(event));
      tip.hidden = !tip.textContent;
      const room = document.documentElement.clientWidth - tip.offsetWidth - 8;
      tip.style.left = `${Math.min(event.clientX + 14, room)}px`;
      tip.style.top = `${Math.min(event.clientY + 18, innerHeight - tip.offsetHeight - 8)}px`;
    });
  }

  place(event) {
    const { left, top } = this.svg.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }
}

/** `count` equal columns between two positions. */
function columns(count, from, to) {
  const width = (to - from) / count;
  return {
    width,
    x: (column) => from + column * width,
    at: (x) => Math.min(count - 1, Math.max(0, Math.floor((x - from) / width))),
  };
}

/** Every nth of `count` columns, for a round n that keeps their labels apart. */
function sparse(count, columnWidth, gap = 36) {
  const least = gap / Math.max(columnWidth, 0.001);
  const power = 10 ** Math.max(0, Math.floor(Math.log10(least)));
  const stride = [1, 2, 5, 10].find((n) => n * power >= least) * power;
  return Array.from({ length: Math.ceil(count / stride) }, (_, i) => i * stride);
}
