// What the reader can do: choose an operand and a measure, and sort and filter the tables.

const data = JSON.parse(document.getElementById("data").textContent);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const view = { column: data.start, measure: "share", cursors: [] };

function showLanes() {
  const axis = laneAxis(data.runs, view.measure);
  const sideBySide = document.querySelector(".few") !== null;
  const hasBlocks = data.operands.some((operand) => operand.block);
  view.cursors = all(".lane .plot").map((host, n) =>
    drawLane(host, data.runs[n], data.operands, {
      axis,
      measure: view.measure,
      names: hasBlocks && (sideBySide || n === 0),
      numbers: sideBySide || n === data.runs.length - 1,
      choose,
    }),
  );
}

function choose(column) {
  view.column = Math.min(data.operands.length - 1, Math.max(0, column));
  for (const move of view.cursors) move(view.column);
  for (const row of all("#operands tbody tr")) {
    row.classList.toggle("chosen", +row.dataset.column === view.column);
  }
  for (const button of all("[data-move]")) {
    button.disabled = !data.operands[view.column + +button.dataset.move];
  }
  showOperand();
}

function showOperand() {
  const section = document.getElementById("operand");
  const { at, op, name, type, block } = data.operands[view.column];
  section.hidden = false;
  section.querySelector("h2").textContent = `Operator ${at} ${op}`;
  const subject = section.querySelector(".subject");
  subject.replaceChildren(`${type}${block && ` in ${block}`} · `, element("code", "", name));
  subject.title = name;

  const results = data.runs.map((run) => run.results[view.column]);
  const across = (series) => results.flatMap((result) => result?.channels?.[series] ?? []);
  const error = Math.max(0.5, largest(across("max")));
  const limits = {
    error,
    below: Math.max(error / 8, largest(across("mean").map((mean) => -mean))),
    mismatches: largest(across("mismatches")),
  };
  const panels = section.querySelector(".panels");
  panels.replaceChildren();
  results.forEach((result, n) => result && showPanel(panels, data.runs[n].name, result, limits));
}

function showPanel(panels, runtime, result, limits) {
  const { verdict, facts = {}, channels, histogram, map, command } = result;
  const terms = Object.entries(facts).flatMap(([term, words]) => [
    element("dt", "", term),
    element("dd", "", words),
  ]);
  const title = element("h3", "", runtime, element("span", "verdict", verdict));
  const hosts = ["channels", "histogram", "map"].map((kind) => element("div", kind));
  const about = element("div", "about", title, element("dl", "", ...terms));
  const panel = panels.appendChild(element("div", `panel ${verdict}`, about, ...hosts));
  if (command) panel.append(element("pre", "command", command));

  const nothing = (host, words) => host.append(element("p", "nothing", words));
  if (channels) drawChannels(hosts[0], channels, limits);
  else nothing(hosts[0], "not measured");
  if (histogram?.counts.some(Boolean)) drawHistogram(hosts[1], histogram);
  else nothing(hosts[1], "not measured");
  if (map?.counts.flat().some(Boolean)) drawMap(hosts[2], map);
  else nothing(hosts[2], result.introduced?.share === 0 ? "no mismatch" : "not measured");
}

/** Figures and verdicts sort worst first, words from A. A second click reverses the order. */
function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const cell = (row) => row.cells[heading.cellIndex];
  const byValue = [...body.rows].some((row) => "v" in cell(row).dataset);
  const previous = heading.getAttribute("aria-sort");
  const descending = previous ? previous === "ascending" : byValue;
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");

  const words = new Intl.Collator("en", { numeric: true }).compare;
  const order = byValue ? (a, b) => a - b : words;
  const key = (row) => (byValue ? cell(row).dataset.v : cell(row).textContent);
  const known = [...body.rows].filter((row) => key(row) !== undefined);
  known.sort((a, b) => order(key(a), key(b)) * (descending ? -1 : 1));
  const sorted = document.createDocumentFragment();
  for (const row of known) sorted.append(row);
  body.prepend(sorted);
}

/** Keeps the rows that have every word, each at the start of a word: "explained", not "un…". */
function filterBy(query) {
  const spaced = (words) => ` ${words.toLowerCase().replace(/[_/;.@-]/g, " ")}`;
  const wanted = query.split(/\s+/).map(spaced);
  for (const row of all("#operands tbody tr")) {
    const words = [...row.cells].map((cell) => spaced(cell.textContent)).join("");
    row.hidden = !wanted.every((word) => words.includes(word));
  }
}

function on(selector, type, handle) {
  for (const target of all(selector)) {
    target.addEventListener(type, (event) => handle(target, event));
  }
}

function draw() {
  showLanes();
  choose(view.column);
}

on("th", "click", sortBy);
on("#operands input", "input", (input) => filterBy(input.value));
on("[data-move]", "click", (button) => choose(view.column + +button.dataset.move));
on("[data-column]", "click", (target) => {
  choose(+target.dataset.column);
  document.getElementById("operand").scrollIntoView({ block: "nearest" });
});
on("[data-measure]", "click", (chosen) => {
  view.measure = chosen.dataset.measure;
  for (const button of all("[data-measure]")) {
    button.setAttribute("aria-pressed", button === chosen);
  }
  draw();
});
on(".lane .plot", "keydown", (_, event) => {
  const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (move) choose(view.column + move);
});
if (data.operands.length) {
  draw();
  // Once more: the first drawing may have brought a scroll bar, which narrows the page.
  requestAnimationFrame(draw);
  addEventListener("resize", draw);
}
