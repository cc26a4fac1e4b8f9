"use strict";
// The page's data, its view state, and element builders.
// All text is inserted as text nodes, so names from the input are never parsed as markup.

const getElement = (id) => document.getElementById(id);
const page = JSON.parse(getElement("data").textContent);
const valuesByName = new Map(page.names.map((name, value) => [name, value]));
// The selected value, the marked instruction, the register bank whose lanes are shown, and the search pattern.
const view = { value: null, inst: null, bank: null, pattern: null };

function createElement(tag, properties, ...children) {
  const { style, ...rest } = properties;
  const node = Object.assign(document.createElement(tag), rest);
  if (style) node.style.cssText = style;
  node.append(...children.flat());
  return node;
}

const COMPACT_FORMAT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
function formatNumber(number) {
  const magnitude = Math.abs(number);
  if (magnitude >= 1e5 && magnitude < 1e15) return COMPACT_FORMAT.format(number);
  if (magnitude >= 1e15 || (magnitude > 0 && magnitude < 0.005)) return number.toExponential(0);
  return String(+number.toFixed(magnitude >= 100 ? 0 : magnitude >= 10 ? 1 : 2));
}

// The URL fragment of a view, such as #value=5&at=120.
function formatFragment(value, inst) {
  const parameters = new URLSearchParams();
  if (value !== null) parameters.set("value", page.names[value].slice(1));
  if (inst !== null) parameters.set("at", inst);
  return `#${parameters}`;
}

// Splits `text` into strings and <mark> elements for the matches of the search.
const markMatches = (text) =>
  view.pattern === null ? [text] : text.split(view.pattern).map((part, index) => (index % 2 ? createElement("mark", {}, part) : part));

// Without `inst`, the link leads to the value's first instruction.
const createValueLink = (value, inst = null) =>
  createElement("a", { href: formatFragment(value, inst), className: value === view.value ? "selected" : "" }, markMatches(page.names[value]));
const createInstLink = (inst, text = `i${inst}`) => createElement("a", { href: formatFragment(view.value, inst) }, text);

// Links the values in `text` at `inst`. If `inst` is null, the text is prose, whose instruction numbers are linked too.
function linkText(text, inst = null) {
  const nodes = [];
  let plain = "";
  for (const word of text.split(/(%\w+|\bi\d+\b)/)) {
    const isInst = inst === null && /^i\d+$/.test(word) && word.slice(1) in page.insts;
    if (isInst || valuesByName.has(word)) {
      nodes.push(...markMatches(plain), isInst ? createInstLink(+word.slice(1)) : createValueLink(valuesByName.get(word), inst));
      plain = "";
    } else {
      plain += word;
    }
  }
  return [...nodes, ...markMatches(plain)];
}
