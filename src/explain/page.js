
// Navigation. The URL fragment holds the view, and each history entry holds its scroll positions.

function savePosition() {
  history.replaceState({ sheet: getScrollPosition(), panel: panel.scrollTop, bank: view.bank }, "");
}

// Shows the view of the URL, at the `saved` position if there is one.
function applyUrl(saved) {
  const parameters = new URLSearchParams(location.hash.slice(1)), at = parseInt(parameters.get("at"));
  const value = valuesByName.get(`%${parameters.get("value")}`) ?? null, isNewValue = value !== view.value;
  const isSheetFocused = sheet.contains(document.activeElement), isPanelFocused = panel.contains(document.activeElement);
  view.value = value;
  view.inst = at in page.insts ? at : (page.firstUses[value] ?? null);
  view.bank = saved?.bank ?? (isNewValue && banks.includes(page.banks[value]) ? page.banks[value] : view.bank);
  if (isNewValue) redrawPanel();
  if (saved) setScrollPosition(saved.sheet);
  else if (view.inst !== null) scrollToInst(view.inst);
  if (saved || isNewValue) panel.scrollTop = saved?.panel ?? 0;
  redrawSheet();
  // The focused link may have been replaced.
  if (isSheetFocused) (sheet.querySelector(".target a") ?? scroller).focus({ preventScroll: true });
  if (isPanelFocused && isNewValue) panel.focus({ preventScroll: true });
}

function navigateTo(fragment, replacesEntry = false) {
  savePosition();
  // A relative URL would resolve against the parent page if this one is in an <iframe srcdoc>.
  const url = location.href.split("#")[0] + fragment;
  history[replacesEntry || url === location.href ? "replaceState" : "pushState"](null, "", url);
  applyUrl(null);
}

// All steps through the matches of one query share a history entry.
function showMatch(step) {
  const previousQuery = search.query, match = stepSearch(step);
  if (match) navigateTo(formatFragment(match.value, match.inst), search.query === previousQuery);
  else redrawSheet();
  redrawPanel();
  if (match?.isInPanel) panel.querySelector("mark")?.scrollIntoView({ block: "nearest" });
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  let fragment = link.getAttribute("href");
  if (link.classList.contains("segment")) {
    // The view stays at the clicked part of the segment. A click from the keyboard has no position.
    const offset = event.detail ? event.clientY - sheet.getBoundingClientRect().top : Math.max(link.offsetTop, scroller.scrollTop + ROW_HEIGHT);
    fragment = formatFragment(link.key.value, findInstAt(offset));
  }
  navigateTo(fragment);
});
document.addEventListener("keydown", (event) => {
  const isSearching = event.target === getElement("find");
  if (event.key === "Escape" && !isSearching) navigateTo(formatFragment(null, view.inst));
  else if (event.key === "/" && !isSearching) getElement("find").select(), getElement("find").focus();
  else if (event.key === "Enter" && event.shiftKey && isSearching) showMatch(-1);
  else return;
  event.preventDefault();
});
getElement("search").addEventListener("submit", (event) => {
  event.preventDefault();
  showMatch(1);
});
getElement("find").addEventListener("input", ({ target }) => target.value === "" && showMatch(1));
getElement("previous").addEventListener("click", () => showMatch(-1));
map.addEventListener("click", ({ offsetY }) => navigateTo(formatFragment(view.value, findInstAt((offsetY / map.clientHeight) * sheet.offsetHeight))));
scroller.addEventListener("scroll", drawViewport);
for (const element of [scroller, panel]) element.addEventListener("scrollend", savePosition);
addEventListener("popstate", ({ state }) => applyUrl(state));

// The lanes start at the bank of the costliest spilled value.
const costliestValue = sortByCost(page.columns.flatMap((column) => column.spilledValues.slice(0, 1)))[0]?.value;
view.bank = banks.includes(page.banks[costliestValue]) ? page.banks[costliestValue] : (banks[0] ?? null);
history.scrollRestoration = "manual";
redrawPanel();
computeLayout();
applyUrl(history.state);
new ResizeObserver(() => {
  if (scroller.clientWidth === layout.width) return drawViewport();
  const position = getScrollPosition();
  computeLayout();
  setScrollPosition(position);
  redrawSheet();
}).observe(scroller);
