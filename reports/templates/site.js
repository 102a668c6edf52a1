"use strict";

// Sorting, filtering, downloads from disk and the comparison of two models.

function getSortKey(cell) {
  const text = cell.dataset.sort ?? cell.textContent.trim().replace("\u2212", "-");
  return text === "" ? null : Number.isNaN(Number(text)) ? text : Number(text);
}

function sortTable(table, header) {
  const previousOrder = header.getAttribute("aria-sort");
  const descendingFirst = header.classList.contains("number") && !("ascendingFirst" in header.dataset);
  const descending = previousOrder ? previousOrder === "ascending" : descendingFirst;
  for (const cell of header.parentNode.cells) cell.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", descending ? "descending" : "ascending");
  for (const body of table.tBodies) sortRows(body, header.cellIndex, descending);
}

function sortRows(body, columnIndex, descending) {
  const rows = [...body.querySelectorAll("tr:not(.group)")].map((row) => [getSortKey(row.cells[columnIndex]), row]);
  rows.sort(([a], [b]) => {
    if (a === null || b === null) return (a === null) - (b === null); // empty cells stay last
    const areNumbers = typeof a === "number" && typeof b === "number";
    const order = areNumbers ? a - b : String(a).localeCompare(String(b), "en", { numeric: true });
    return descending ? -order : order;
  });
  body.append(...rows.map(([, row]) => row));
}

for (const table of document.querySelectorAll("table.sortable")) {
  for (const header of table.querySelectorAll("thead th:not(.unsorted)")) {
    const button = document.createElement("button");
    button.type = "button";
    button.append(...header.childNodes);
    button.addEventListener("click", () => sortTable(table, header));
    header.append(button);
  }
}

for (const filters of document.querySelectorAll(".filters")) {
  const table = document.getElementById(filters.dataset.table);
  const rows = [...table.querySelectorAll("tr[data-name]")];
  const applyFilters = () => {
    const text = filters.querySelector("[type=search]").value.trim().toLowerCase();
    const hiddenRoles = [...filters.querySelectorAll("[type=checkbox]:not(:checked)")].map((box) => box.value);
    for (const row of rows) {
      const roles = [row.dataset.role, "reference" in row.dataset && "reference"];
      row.hidden = roles.some((role) => hiddenRoles.includes(role)) || !row.dataset.name.toLowerCase().includes(text);
    }
    for (const body of table.tBodies) body.hidden = !body.querySelector("tr[data-name]:not([hidden])");
    const visibleCount = rows.filter((row) => !row.hidden).length;
    filters.querySelector("output").textContent = `${visibleCount} of ${rows.length} rows`;
  };
  filters.addEventListener("input", applyFilters);
  // After Back, the browser restores the controls later than this script runs, with no input event.
  window.addEventListener("pageshow", applyFilters);
  filters.hidden = false;
  applyFilters();
}

// `board` comes from `encode_differences`, which documents its fields.
function describeDifference(board, first, second) {
  const [i, j] = [first, second].map((name) => board.models.indexOf(name));
  const [low, high] = [Math.min(i, j), Math.max(i, j)];
  const margin = board.margins[low * board.models.length - (low * (low + 1)) / 2 + high - low - 1];
  const value = board.scores[i] - board.scores[j];
  const format = (number) => number.toFixed(board.decimals).replace(/^-(?=[0.]+$)/, "").replace("-", "\u2212");
  if (margin === null) return [format(value), "Too few data for an interval"];
  const halfWidth = Math.abs(margin) * board.margin_unit;
  const conclusion = margin < 0 ? "Not distinguishable" : `${value > 0 ? first : second} is higher`;
  return [`${format(value)} (${format(value - halfWidth)} to\u00a0${format(value + halfWidth)})`, conclusion];
}

for (const picker of document.querySelectorAll(".picker")) {
  const boards = JSON.parse(picker.dataset.boards);
  const showDifferences = () => {
    const [first, second] = [...picker.querySelectorAll("select")].map((select) => select.value);
    const shared = boards.filter(({ models }) => first !== second && models.includes(first) && models.includes(second));
    const body = picker.querySelector("tbody");
    body.replaceChildren();
    for (const board of shared) {
      const row = body.insertRow();
      for (const text of [`${board.name}, ${board.metric}`, ...describeDifference(board, first, second)]) {
        row.insertCell().textContent = text;
      }
    }
    const problem = first === second ? "Choose two different models." : "No board has both models.";
    picker.querySelector("table").hidden = !shared.length;
    picker.querySelector("[role=status]").textContent = shared.length ? "" : problem;
  };
  picker.addEventListener("change", showDifferences);
  window.addEventListener("pageshow", showDifferences);
  picker.hidden = false;
  showDifferences();
}

// From disk, a browser ignores `download` and navigates to the file, unless the URL holds the content.
function getContentUrl(link) {
  if (link.dataset.url || !link.download.endsWith(".svg")) return link.dataset.url ?? link.href;
  const svg = new XMLSerializer().serializeToString(link.closest(".panel").querySelector("svg"));
  return URL.createObjectURL(new Blob([svg], { type: "image/svg+xml" }));
}

for (const link of document.querySelectorAll("a[download]")) {
  link.addEventListener("click", () => {
    if (link.protocol === "file:") link.href = getContentUrl(link);
  });
}
