
// The panel above the code: each allocator's spilled values and loops by cost, or the selected value's details.

const panel = getElement("panel");
const INITIAL_ROW_COUNT = 50;

// A table of `items`, whose later rows are created on request.
function createTable(className, headings, items, createCells) {
  const createRow = (tag, cells) => createElement("tr", {}, cells.map((cell) => createElement(tag, {}, cell)));
  const createRows = (rowItems) => rowItems.map((item) => createRow("td", createCells(item)));
  const table = createElement("table", { className }, createRow("th", headings), createRows(items.slice(0, INITIAL_ROW_COUNT)));
  const showAll = ({ target: button }) => {
    createRows(items.slice(INITIAL_ROW_COUNT)).forEach((row) => table.append(row));
    table.rows[INITIAL_ROW_COUNT + 1].querySelector("a").focus();
    button.remove();
  };
  const button = items.length > INITIAL_ROW_COUNT ? [createElement("button", { onclick: showAll }, `Show all ${items.length}`)] : [];
  return items.length ? [createElement("div", { className: `${className}-list` }, table, button)] : [];
}
const createNote = (text) => createElement("p", { className: "faint" }, text);
const sortByCost = (items) => items.sort((a, b) => b.cost - a.cost);

function renderOverview(column) {
  const loops = sortByCost(column.loopCosts.map((cost, index) => ({ ...page.loops[index], cost, index })).filter(({ cost }) => cost > 0));
  const values = createTable("values", ["value", "cost", "why it is spilled"], column.spilledValues, ({ value, cost, inst, reason }) => [
    createValueLink(value, inst), formatNumber(cost), linkText(reason.summary),
  ]);
  const note = !column.lines.length ? "The allocation failed." : column.tracksValues ? "No value is spilled." : "This allocator does not report which values it spills.";
  return createElement(
    "div",
    { className: "overview" },
    values.length ? values : createNote(note),
    createTable("loops", ["loop", "depth", "cost", ...(page.loopBounds ? ["gap"] : [])], loops, ({ header, depth, cost, index }) => [
      createInstLink(page.blocks[header].label, `bb${header}`), depth, formatNumber(cost),
      ...(page.loopBounds ? [formatNumber(cost - page.loopBounds[index])] : []),
    ]),
  );
}

const formatEvent = ({ decision, register, other, reason }) =>
  `${decision.replaceAll("_", " ")}${register === null ? "" : ` $${register}`}${other === null ? "" : ` for ${page.names[other]}`}: ${reason}`;

function renderValueDetails(column) {
  if (!column.tracksValues) return createNote("This allocator does not report its values.");
  const lines = sortByCost(column.lines.flatMap((lines, inst) => lines.filter(({ value, cost }) => value === view.value && cost).map((line) => ({ ...line, inst }))));
  const registers = new Set(column.segments.filter(({ value }) => value === view.value).map(({ lane }) => `$${column.registers[lane].name}`));
  const reason = column.spilledValues.find(({ value }) => value === view.value)?.reason;
  const total = lines.reduce((sum, { cost }) => sum + cost, 0);
  return [
    createElement("p", {}, `Costs ${formatNumber(total)} per call. `, registers.size ? `Assigned to ${[...registers].join(", ")}.` : "Never in a register."),
    ...(reason ? [
      createElement("p", { className: "reason" }, linkText(reason.summary)),
      createElement("ul", { className: "obstacles" }, reason.details.map((detail) => createElement("li", {}, linkText(detail)))),
    ] : []),
    ...createTable("lines", ["at", "cost", "code"], lines, ({ inst, cost, kind, text }) => [
      createInstLink(inst), formatNumber(cost), createElement("span", { className: kind }, linkText(text, inst)),
    ]),
    ...createTable("decisions", ["at", "decisions, in order"], column.events.filter(({ value }) => value === view.value), (event) => [
      linkText(event.last > event.first ? `i${event.first}–i${event.last}` : `i${event.first}`), linkText(formatEvent(event)),
    ]),
  ];
}

function redrawPanel() {
  const hasValue = view.value !== null;
  const heading = hasValue ? [createElement(
    "h2", {}, `${page.names[view.value]} `, createElement("small", {}, page.classes[view.value]), " ",
    createElement("a", { href: formatFragment(null, view.inst) }, "all values (Esc)"),
  )] : [];
  const sections = page.columns.map((column) =>
    createElement("div", {}, createElement("h3", { style: `border-color:${column.color}` }, column.name), (hasValue ? renderValueDetails : renderOverview)(column)));
  panel.replaceChildren(...heading, createElement("div", { className: "columns" }, sections));
}
