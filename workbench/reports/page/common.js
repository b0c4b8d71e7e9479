"use strict";
// What every page can do: sort its tables, fold them for a phone, and copy a command.

const all = (selector, root = document) => [...root.querySelectorAll(selector)];

/** Also for elements that are made later. */
function on(selector, type, handle) {
  document.addEventListener(type, (event) => {
    const target = event.target.closest(selector);
    if (target) handle(target, event);
  });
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
  heading.closest(".scroll").scrollTop = 0;
}

/** On a phone a row becomes a paragraph, in which each cell needs its heading. */
function labelCells() {
  for (const table of all("table")) {
    const headings = [...table.tHead.rows[0].cells].map((cell) => cell.textContent);
    for (const cell of all("td", table)) cell.dataset.label = headings[cell.cellIndex];
  }
}

/** Where the browser keeps the clipboard to itself, the text is left selected. */
async function copy(button) {
  const command = button.previousElementSibling;
  try {
    await navigator.clipboard.writeText(command.textContent);
    button.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(command);
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

on("th", "click", sortBy);
on(".copy", "click", copy);
const phone = matchMedia("(max-width: 640px)");
if (phone.matches) labelCells();
else phone.addEventListener("change", labelCells, { once: true });
