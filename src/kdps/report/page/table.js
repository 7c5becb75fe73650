// The table. It is one stop for Tab, and the arrow keys move within it.

const LONGEST_CELL = 300; // Characters. The card has the whole text.

function drawTable() {
  const { points, noun } = panel();
  const [shown, total] = [view.order.length, points.index.length];
  const hadFocus = document.activeElement.closest("#rows tr, #head button");
  $("count").textContent = `${shown < total ? `${count(shown)} of ` : ""}${counted(total, noun)}`;
  $("page").textContent = `${count(state.page + 1)} / ${count(lastPage() + 1)}`;
  $("previous").disabled = state.page === 0;
  $("next").disabled = state.page === lastPage();
  $("head").replaceChildren(...view.columns.map(heading));
  $("rows").replaceChildren(...view.order.slice(state.page * PAGE, (state.page + 1) * PAGE).map(row));
  const stop = $("rows").querySelector("[aria-selected=true]") ?? $("rows").firstChild;
  if (stop) stop.tabIndex = 0;
  if (hadFocus) (hadFocus.tagName === "TR" ? stop : $("head").querySelector(":not([aria-sort=none]) > button"))?.focus({ preventScroll: true });
}

function heading(column) {
  const isSorted = column === sortColumn();
  const button = element("button", {}, column.name);
  button.addEventListener("click", () => update({ sort: column.name, descending: isSorted && !state.descending, page: 0 }));
  const ariaSort = !isSorted ? "none" : state.descending ? "descending" : "ascending";
  return element("th", { ariaSort, className: column.main ? "main" : "" }, button);
}

function row(at) {
  const cells = view.columns.map(({ name, cell, main, isPrompt, classes }) => {
    const text = String(cell(at));
    const colour = classes?.find(([each]) => each === text)?.[1];
    const content = element("div", {}, ...(colour ? [dot(colour)] : []), text.slice(0, LONGEST_CELL));
    const made = element("td", { className: isPrompt ? "main prompt" : main ? "main" : "" }, content);
    made.dataset.name = name;
    return made;
  });
  const made = element("tr", { ariaSelected: String(at === view.current), tabIndex: -1 }, ...cells);
  made.addEventListener("click", () => select(at));
  made.addEventListener("keydown", (event) => onRowKey(event, at));
  return made;
}

function onRowKey(event, at) {
  const rank = view.order.indexOf(at);
  const target = { ArrowDown: rank + 1, ArrowUp: rank - 1, PageDown: rank + PAGE, PageUp: rank - PAGE, Home: 0, End: Infinity }[event.key];
  if (event.key === "Enter" || event.key === " ") select(at);
  else if (target !== undefined) focusRow(Math.min(Math.max(target, 0), view.order.length - 1));
  else return;
  event.preventDefault();
}

function focusRow(rank) {
  const page = Math.floor(rank / PAGE);
  if (page !== state.page) update({ page });
  const rows = [...$("rows").children];
  rows.forEach((each, at) => (each.tabIndex = at === rank % PAGE ? 0 : -1));
  rows[rank % PAGE].focus();
}
