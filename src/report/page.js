"use strict";
// A click on a column's heading sorts its table, and a second click reverses the order. Empty cells come last.

for (const heading of document.querySelectorAll("th")) {
  heading.querySelector("button").addEventListener("click", () => {
    const table = heading.closest("table"), direction = heading.ariaSort === "ascending" ? -1 : 1;
    const getText = (row) => row.cells[heading.cellIndex].textContent;
    const parseNumber = (text) => parseFloat(text.replaceAll(",", ""));
    const compare = (a, b) => (heading.classList.contains("number") && parseNumber(a) - parseNumber(b)) || a.localeCompare(b, "en", { numeric: true });
    const rows = [...table.tBodies[0].rows].sort((a, b) => !getText(a) - !getText(b) || direction * compare(getText(a), getText(b)));
    rows.forEach((row) => table.tBodies[0].append(row));
    table.querySelectorAll("th").forEach((other) => (other.ariaSort = null));
    heading.ariaSort = direction > 0 ? "ascending" : "descending";
  });
}
