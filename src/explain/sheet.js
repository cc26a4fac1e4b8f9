
// The code: one column for the input, and lanes and a column for each allocator.
// Long lines are wrapped into rows of equal height. Only the rows and segments near the viewport exist as
// elements, so scrolling speed is independent of the function's size.

const [scroller, sheet, heads, map] = ["scroller", "sheet", "heads", "map"].map(getElement);
const ROW_HEIGHT = 16, OVERSCAN_ROWS = 10, CELL_PADDING = 8;
const NUMBER_WIDTH = 50, FREQUENCY_WIDTH = 44, GAUGE_WIDTH = 30, COST_WIDTH = 42;
const MAX_LANE_WIDTH = 11, MIN_LANE_WIDTH = 5, LANES_SHARE = 0.28, MIN_CODE_CHARACTERS = 24;

const blockOf = page.blocks.flatMap(({ label }, block) => Array((page.blocks[block + 1]?.label ?? page.insts.length) - label).fill(block));
const maxFrequency = page.blocks.reduce((maximum, block) => Math.max(maximum, block.frequency), 1);
const banks = [...new Set(page.columns.flatMap((column) => column.registers.map(({ bank }) => bank)))].sort();
// `firstRows` has the first row of each instruction, and then the row count.
const layout = { width: 0, laneWidth: 0, laneCounts: [], codeWidth: 0, characterCount: 0, firstRows: [], mapCosts: null };
const listLanes = (column, bank) => column.registers.filter((lane) => lane.bank === bank);

// Breaks `text` at spaces into lines of at most `layout.characterCount` characters.
function wrapText(text) {
  const limit = layout.characterCount, lines = [];
  while (text.length > limit) {
    const comment = text.lastIndexOf(" ; ", limit), space = comment > 2 ? comment : text.lastIndexOf(" ", limit);
    const end = space > 2 ? space : limit;
    lines.push(text.slice(0, end));
    text = `  ${text.slice(end).trimStart()}`;
  }
  return [...lines, text];
}

// The rows of an allocator's lines at `inst`. The first row of each line has its cost.
const wrapLines = (column, inst) =>
  (column.lines[inst] ?? []).flatMap(({ kind, text, cost }) => wrapText(text).map((part, index) => ({ kind, text: part, cost: index ? 0 : cost })));

// Fits the columns to the window. The lanes have room for the largest bank, so rows do not move with the bank.
function computeLayout() {
  const probe = scroller.appendChild(createElement("span", { style: "position:absolute" }, "0".repeat(100)));
  const characterWidth = probe.getBoundingClientRect().width / 100;
  probe.remove();
  const laneCounts = page.columns.map((column) => Math.max(0, ...banks.map((bank) => listLanes(column, bank).length)));
  const laneCount = laneCounts.reduce((sum, count) => sum + count, 0), width = scroller.clientWidth;
  const laneWidth = Math.max(MIN_LANE_WIDTH, Math.min(MAX_LANE_WIDTH, Math.floor((width * LANES_SHARE) / laneCount)));
  const fixedWidth = NUMBER_WIDTH + FREQUENCY_WIDTH + page.pressure.length * GAUGE_WIDTH + laneCount * laneWidth + page.columns.length * (COST_WIDTH + 2);
  const codeColumnCount = page.columns.length + 1;
  const codeWidth = Math.max(Math.ceil(MIN_CODE_CHARACTERS * characterWidth) + CELL_PADDING, Math.floor((width - fixedWidth) / codeColumnCount));
  const characterCount = Math.floor((codeWidth - CELL_PADDING) / characterWidth);
  Object.assign(layout, { width, laneWidth, laneCounts, codeWidth, characterCount, firstRows: [0], mapCosts: null });
  page.insts.forEach((text, inst) => {
    const height = Math.max(wrapText(text).length, ...page.columns.map((column) => wrapLines(column, inst).length));
    layout.firstRows.push(layout.firstRows[inst] + height);
  });
  scroller.style.setProperty("--width", `${fixedWidth + codeColumnCount * codeWidth}px`);
  sheet.style.height = `${getInstTop(page.insts.length)}px`;
}

const getInstTop = (inst) => layout.firstRows[inst] * ROW_HEIGHT;
const getPointTop = (point) => getInstTop(point >> 1) + ((point & 1) * ROW_HEIGHT) / 2;
const getLanesWidth = (index) => layout.laneCounts[index] * layout.laneWidth + 2;

// The instruction at `offset` pixels from the top of the sheet.
function findInstAt(offset) {
  let [low, high] = [0, page.insts.length - 1];
  while (low < high) {
    const middle = (low + high + 1) >> 1;
    [low, high] = getInstTop(middle) <= offset ? [middle, high] : [low, middle - 1];
  }
  return low;
}

// The scroll position in instructions, which does not depend on the layout.
function getScrollPosition() {
  const inst = findInstAt(scroller.scrollTop);
  return inst + (scroller.scrollTop - getInstTop(inst)) / (getInstTop(inst + 1) - getInstTop(inst));
}
function setScrollPosition(position) {
  const inst = Math.min(Math.floor(position), page.insts.length - 1);
  scroller.scrollTop = Math.round(getInstTop(inst) + (position - inst) * (getInstTop(inst + 1) - getInstTop(inst)));
}

function scrollToInst(inst) {
  const height = scroller.clientHeight - heads.offsetHeight;
  const isVisible = getInstTop(inst) >= scroller.scrollTop && getInstTop(inst + 1) <= scroller.scrollTop + height;
  if (!isVisible) scroller.scrollTop = getInstTop(inst) - height / 3;
}

const createCell = (className, width, ...children) => createElement("div", { className, style: `width:${width}px` }, ...children);
function createGauge(width, text, fraction, isOver) {
  const node = createCell(isOver ? "gauge over" : "gauge", width, text);
  node.style.setProperty("--fraction", `${Math.min(1, fraction) * 100}%`);
  return node;
}

function createInstElement(inst) {
  const block = page.blocks[blockOf[inst]], isLabel = block.label === inst;
  const createRow = (className, ...children) => createElement("div", { className: `row ${className}` }, ...children);
  const results = page.columns.flatMap((column, index) => {
    const rows = wrapLines(column, inst);
    return [
      createCell("lanes", getLanesWidth(index)),
      createCell("cost", COST_WIDTH, rows.map(({ cost }) => createRow("", cost ? formatNumber(cost) : ""))),
      createCell("result", layout.codeWidth, rows.map(({ kind, text }) => createRow(kind, linkText(text, inst)))),
    ];
  });
  return createElement(
    "div",
    {
      id: `i${inst}`,
      className: `inst${isLabel ? " label" : ""}${inst === view.inst ? " target" : ""}`,
      style: `top:${getInstTop(inst)}px;height:${getInstTop(inst + 1) - getInstTop(inst)}px`,
    },
    createCell("number", NUMBER_WIDTH, createInstLink(inst)),
    createGauge(FREQUENCY_WIDTH, isLabel ? formatNumber(block.frequency) : "", Math.log1p(block.frequency) / Math.log1p(maxFrequency)),
    page.pressure.map(({ levels, limit }) => createGauge(GAUGE_WIDTH, formatNumber(levels[inst]), levels[inst] / limit, levels[inst] > limit)),
    createCell("code", layout.codeWidth, wrapText(page.insts[inst]).map((text) => createRow("", linkText(text, inst)))),
    results,
  );
}

function createSegmentElement(column, left, { value, lane, start, end }) {
  const register = column.registers[lane], label = `${page.names[value]} in ${register.name}`;
  const offset = listLanes(column, view.bank).indexOf(register) * layout.laneWidth;
  return createElement("a", {
    className: value === view.value ? "segment selected" : "segment",
    href: formatFragment(value, null),
    title: label,
    style: `left:${left + offset}px;width:${layout.laneWidth - 1}px;top:${getPointTop(start)}px;` +
      `height:${getPointTop(end) - getPointTop(start) - 1}px;background:oklch(${0.6 + (value % 3) * 0.1} 0.11 ${value * 137.5})`,
  });
}

// Makes the children of `parent` those for `keys`, in order. A child that stays keeps the keyboard focus.
function updateChildren(parent, keys, createChild) {
  const kept = new Set(keys);
  for (const child of [...parent.children]) if (!kept.has(child.key)) child.remove();
  let next = parent.firstChild;
  for (const key of keys) {
    if (next?.key === key) next = next.nextSibling;
    else parent.insertBefore(Object.assign(createChild(key), { key }), next);
  }
}

function drawMap() {
  const [width, height] = [(map.width = map.clientWidth), (map.height = map.clientHeight)];
  const context = map.getContext("2d"), stripWidth = width / page.columns.length, sheetHeight = getInstTop(page.insts.length);
  const BIN_COUNT = 200;
  layout.mapCosts ??= page.columns.map((column) => {
    const sums = Array(BIN_COUNT).fill(0);
    column.lines.forEach((lines, inst) => lines.forEach(({ cost }) => (sums[Math.floor((getInstTop(inst) / sheetHeight) * BIN_COUNT)] += cost)));
    return sums;
  });
  const maximum = Math.max(...layout.mapCosts.flat());
  layout.mapCosts.forEach((sums, index) => {
    context.fillStyle = page.columns[index].color;
    sums.forEach((sum, bin) => sum > 0 && context.fillRect(index * stripWidth, (bin * height) / BIN_COUNT, Math.max(1, (stripWidth - 1) * Math.sqrt(sum / maximum)), 2));
  });
  context.strokeRect(0.5, (scroller.scrollTop * height) / sheetHeight, width - 1, Math.max(2, (scroller.clientHeight * height) / sheetHeight));
}

function drawViewport() {
  const margin = OVERSCAN_ROWS * ROW_HEIGHT;
  // One more instruction at each end lets Tab leave an instruction that is taller than the margin.
  const first = Math.max(0, findInstAt(scroller.scrollTop - margin) - 1);
  const last = Math.min(page.insts.length - 1, findInstAt(scroller.scrollTop + scroller.clientHeight + margin) + 1);
  updateChildren(getElement("rows"), Array.from({ length: last - first + 1 }, (_, offset) => first + offset), createInstElement);
  page.columns.forEach((column, index) => {
    const isShown = ({ lane, start, end }) => start >> 1 <= last && end >> 1 >= first && column.registers[lane].bank === view.bank;
    const left = heads.querySelectorAll(".lanes")[index].offsetLeft + 2;
    updateChildren(getElement("segments").children[index], column.segments.filter(isShown), (segment) => createSegmentElement(column, left, segment));
  });
  drawMap();
}

// Narrow lanes have their names in two tiers, so that the names do not overlap.
function createLaneNames(column) {
  const isStaggered = layout.laneWidth < 9;
  return listLanes(column, view.bank).map(({ name, calleeSaved }, index) =>
    createElement("span", {
      className: calleeSaved ? "saved" : "",
      title: calleeSaved ? `${name}, callee-saved` : name,
      style: `left:${(index + 0.5) * layout.laneWidth - 5}px;bottom:${isStaggered && index % 2 ? 27 : 1}px`,
    }, name));
}

function createBankButtons() {
  return banks.map((bank) => {
    const { name } = page.columns.flatMap((column) => listLanes(column, bank))[0];
    const selectBank = () => {
      view.bank = bank;
      redrawSheet();
      heads.querySelector("[aria-pressed=true]").focus();
    };
    return createElement("button", { title: `Show the lanes of ${name}'s register bank`, ariaPressed: bank === view.bank, onclick: selectBank }, `${name}…`);
  });
}

// Discards all elements, which depend on the view and the layout.
function redrawSheet() {
  heads.replaceChildren(
    createCell("number", NUMBER_WIDTH),
    Object.assign(createCell("gauge", FREQUENCY_WIDTH, "freq"), { title: "Executions of the block per call" }),
    ...page.pressure.map(({ name, limit }) =>
      Object.assign(createCell("gauge pressure", GAUGE_WIDTH, createElement("span", {}, `${name.length > 9 ? `${name.slice(0, 8)}…` : name}\n/${limit}`)), { title: `Live ${name} values, for ${limit} registers` })),
    createCell("code", layout.codeWidth, createElement("div", {}, banks.length > 1 ? createBankButtons() : []), "before allocation"),
    ...page.columns.flatMap((column, index) => [
      createCell("lanes", getLanesWidth(index), createLaneNames(column)),
      createCell("cost", COST_WIDTH, "cost"),
      createElement("div", { className: "name", style: `width:${layout.codeWidth}px;box-shadow:inset 0 -3px ${column.color}` }, column.name),
    ]),
  );
  sheet.className = view.value === null ? "" : "has-selection";
  getElement("rows").replaceChildren();
  getElement("segments").replaceChildren(...page.columns.map(() => createElement("div", {})));
  drawViewport();
}
