// What the reader can do: choose an operand and a measure, and filter the operands.

const data = JSON.parse(document.getElementById("data").textContent);
const view = { column: data.start, measure: "share", cursors: [] };
const filter = document.querySelector("#operands input");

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
      choose: visit,
    }),
  );
}

function choose(column) {
  view.column = Math.min(data.operands.length - 1, Math.max(0, column));
  for (const move of view.cursors) move(view.column);
  for (const row of all("#operands tbody tr")) {
    row.classList.toggle("chosen", +row.dataset.operand === data.operands[view.column].index);
  }
  for (const button of all("[data-move]")) {
    button.disabled = !data.operands[view.column + +button.dataset.move];
  }
  showOperand();
}

function showOperand() {
  const section = document.getElementById("operand");
  const { index, at, op, name, type, block } = data.operands[view.column];
  section.hidden = false;
  section.querySelector("h2").textContent = `Operator ${at} ${op}`;
  const subject = section.querySelector(".subject");
  subject.replaceChildren(`#${index} · ${type}${block && ` in ${block}`} · `, element("code", "", name));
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
  if (command) {
    panel.append(element("div", "command", element("pre", "", command), element("button", "copy", "Copy")));
  }

  const nothing = (host, words) => host.append(element("p", "nothing", words));
  if (channels) drawChannels(hosts[0], channels, limits);
  else nothing(hosts[0], "not measured");
  if (histogram?.counts.some(Boolean)) drawHistogram(hosts[1], histogram);
  else nothing(hosts[1], "not measured");
  if (map?.counts.flat().some(Boolean)) drawMap(hosts[2], map);
  else nothing(hosts[2], result.introduced?.share === 0 ? "no mismatch" : "not measured");
}

/**
 * Keeps the rows that match every word. A number is an operator's, and a runtime's whole name is
 * that runtime alone. Any other word must start a word of the row: "explained", not "un…".
 */
function filterBy(query) {
  const spaced = (words) => ` ${words.toLowerCase().replace(/[_/;.@-]/g, " ")}`;
  const tests = query.toLowerCase().split(/\s+/).map((word) => {
    const run = data.runs.findIndex(({ name }) => name.toLowerCase() === word);
    if (run >= 0) return (row) => +row.dataset.run === run;
    if (/^\d+$/.test(word)) return (row) => row.cells[0].textContent === word;
    if (/^#\d+$/.test(word)) return (row) => row.dataset.operand === word.slice(1);
    return (row) => [...row.cells].some((cell) => spaced(cell.textContent).includes(spaced(word)));
  });
  for (const row of all("#operands tbody tr")) row.hidden = !tests.every((test) => test(row));
}

// The address holds the operand and the filter, so that both can be linked to and come Back.

function address(column = view.column) {
  const query = new URLSearchParams({ operand: data.operands[column].index });
  if (filter.value) query.set("filter", filter.value);
  return `#${query}`;
}

function visit(column) {
  if (!data.operands[column]) return;
  history.pushState(null, "", address(column));
  choose(column);
}

function followAddress() {
  const query = new URLSearchParams(location.hash.slice(1));
  const column = data.operands.findIndex(({ index }) => `${index}` === query.get("operand"));
  filter.value = query.get("filter") ?? "";
  filterBy(filter.value);
  choose(column >= 0 ? column : data.start);
  return column >= 0;
}

function draw() {
  showLanes();
  choose(view.column);
}

on("#operands input", "input", () => {
  filterBy(filter.value);
  history.replaceState(null, "", address());
});
on("[data-move]", "click", (button) => visit(view.column + +button.dataset.move));
on("[data-operand]", "click", (target, event) => {
  if (event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  visit(data.operands.findIndex(({ index }) => index === +target.dataset.operand));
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
  if (move && !event.altKey) visit(view.column + move);
});
if (data.operands.length) {
  showLanes();
  if (followAddress()) document.getElementById("operand").scrollIntoView();
  // Once more: the first drawing may have brought a scroll bar, which narrows the page.
  requestAnimationFrame(draw);
  addEventListener("resize", draw);
  addEventListener("popstate", followAddress);
}
