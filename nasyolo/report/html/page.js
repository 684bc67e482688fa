const tip = document.getElementById("tip");

function showTip(event) {
  const source = event.target.closest("[data-tip]");
  tip.style.display = source ? "block" : "none";
  if (!source) return;
  tip.textContent = source.dataset.tip;
  const box = source.getBoundingClientRect();
  tip.style.left = `${Math.max(0, Math.min(box.right + 8, innerWidth - tip.offsetWidth - 24))}px`;
  tip.style.top = `${Math.max(0, Math.min(box.bottom + 8, innerHeight - tip.offsetHeight - 8))}px`;
}

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const compare = (a, b) => {
    const [x, y] = [a.dataset.value, b.dataset.value];
    if (x && y) return sign * (x - y);
    // Cells with no number come last in both directions.
    return x || y ? (x ? -1 : 1) : sign * a.textContent.localeCompare(b.textContent, "en", { numeric: true });
  };
  const cell = (row) => row.cells[heading.cellIndex];
  body.append(...[...body.rows].sort((a, b) => compare(cell(a), cell(b))));
}

document.addEventListener("mouseover", showTip);
document.addEventListener("focusin", showTip);
for (const heading of document.querySelectorAll("th")) heading.addEventListener("click", () => sortBy(heading));
