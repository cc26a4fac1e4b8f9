
// Searches the code of every column, and then the reasons and decisions.

// The matches are views: an instruction, and a value if the match is in its reason or decisions.
const search = { query: "", matches: [], index: -1 };

// A query that ends in a digit does not match a longer number: `%7` is not found in `%73`.
const compilePattern = (query) => new RegExp(`(${query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}${/\d$/.test(query) ? "(?!\\d)" : ""})`, "i");

function findMatches(query, pattern) {
  if (/^i\d+$/i.test(query) && query.slice(1) in page.insts) return [{ inst: +query.slice(1), value: null }];
  const matches = [], queriedValue = valuesByName.get(query) ?? null;
  page.insts.forEach((text, inst) => {
    const isMatch = pattern.test(text) || page.columns.some((column) => column.lines[inst]?.some((line) => pattern.test(line.text)));
    if (isMatch) matches.push({ inst, value: queriedValue });
  });
  const instsByValue = new Map();
  for (const { spilledValues, events } of page.columns) {
    for (const { value, inst, reason } of spilledValues) if ([reason.summary, ...reason.details].some((text) => pattern.test(text))) instsByValue.set(value, inst);
    for (const event of events) if (!instsByValue.has(event.value) && pattern.test(formatEvent(event))) instsByValue.set(event.value, event.first);
  }
  return [...matches, ...[...instsByValue].map(([value, inst]) => ({ inst, value, isInPanel: true }))];
}

// Moves `step` matches on, or to the first match if the query is new. Returns that match, if there is one.
function stepSearch(step) {
  const query = getElement("find").value.trim();
  if (query !== search.query) {
    view.pattern = query ? compilePattern(query) : null;
    Object.assign(search, { query, matches: query ? findMatches(query, view.pattern) : [], index: step > 0 ? -1 : 0 });
  }
  const count = search.matches.length;
  search.index = (search.index + step + count) % count;
  const match = search.matches[search.index];
  getElement("matches").textContent = match ? `${search.index + 1} of ${count}${match.isInPanel ? ", in a reason" : ""}` : query && "No match";
  return match;
}
