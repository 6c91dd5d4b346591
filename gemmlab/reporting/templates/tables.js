// Sorting, filtering and paging for a report's tables. Only the rows on show are in the document.

const MORE_ROWS = 200;
const collator = new Intl.Collator("en", { numeric: true });

/**
 * The rows in the order of one column. Those without a number stay last either way.
 * @param {HTMLTableRowElement[]} rows
 * @param {HTMLTableCellElement} heading
 * @param {number} sign
 */
function sorted(rows, heading, sign) {
  const isNumber = heading.classList.contains("number");
  const keyed = rows.map((row) => {
    const cell = row.cells[heading.cellIndex];
    return { row, text: cell?.textContent ?? "", number: Number(cell?.dataset.key) };
  });
  keyed.sort((a, b) =>
    isNumber
      ? Number(Number.isNaN(a.number)) - Number(Number.isNaN(b.number)) ||
        sign * (a.number - b.number) ||
        0
      : sign * collator.compare(a.text, b.text),
  );
  return keyed.map(({ row }) => row);
}

/**
 * @param {string} label
 * @param {() => void} act
 */
function button(label, act) {
  const made = Object.assign(document.createElement("button"), { textContent: label });
  made.addEventListener("click", act);
  return made;
}

/** @param {HTMLTableRowElement} row */
function wordsOf(row) {
  return [...row.cells]
    .map((cell) => cell.textContent)
    .join(" ")
    .toLowerCase();
}

/** @param {Element} holder */
function enliven(holder) {
  const body = holder.querySelector("tbody");
  if (!body) return;
  const waiting = holder.querySelector("template")?.content.querySelectorAll("tr") ?? [];
  const status = holder.querySelector("[role=status]");
  const headings = [...holder.querySelectorAll("th")];
  let rows = [...body.rows, ...waiting];
  let limit = body.rows.length;

  const filter = Object.assign(document.createElement("input"), {
    type: "search",
    placeholder: "Filter, such as 8x8 pass",
    ariaLabel: "Filter the trials",
  });
  const more = button("Show more", () => {
    limit += MORE_ROWS;
    show();
  });
  const show = () => {
    const typed = filter.value.toLowerCase().replace(/(?<=\d)x(?=\d)/g, "×");
    const words = typed.split(/\s+/).filter(Boolean);
    const matching = rows.filter((row) => words.every((word) => wordsOf(row).includes(word)));
    body.replaceChildren(...matching.slice(0, limit));
    more.hidden = matching.length <= limit;
    const [shown, all] = [body.rows.length, matching.length].map((n) => n.toLocaleString("en"));
    if (status) status.textContent = `${shown} of ${all}${words.length ? " matching" : ""} trials.`;
  };

  for (const heading of headings) {
    const sort = () => {
      const wasAscending = heading.ariaSort === "ascending";
      for (const other of headings) other.ariaSort = null;
      heading.ariaSort = wasAscending ? "descending" : "ascending";
      rows = sorted(rows, heading, wasAscending ? -1 : 1);
      show();
    };
    heading.replaceChildren(button(heading.textContent ?? "", sort));
  }
  if (status) {
    filter.addEventListener("input", show);
    holder.prepend(filter);
    status.after(more);
    show();
  }
}

document.querySelectorAll(".trials").forEach(enliven);
