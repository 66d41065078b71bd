// Numbers open their rows, and each view is a step in the history.
const corrections = new Corrections(() => document.querySelectorAll("td.label").forEach((cell) => cell.refresh?.()));
const roots = [...document.querySelectorAll(".browser")];
const openers = [...document.querySelectorAll("[data-opens]")];
const browsers = new Map();
let isTyping = false;

// A page may hold many lists, so each is made when it is first seen.
function browserOf(root) {
  if (!browsers.has(root)) {
    const browser = new Browser(root, corrections);
    browsers.set(root, browser);
    browser.show({});
    root.querySelector(".filters").addEventListener("input", (event) => {
      const isSearch = event.target === browser.search;
      go(browser, browser.view, isSearch && isTyping);
      isTyping = isSearch;
    });
    browser.clear.addEventListener("click", () => (go(browser, {}), browser.found.focus()));
  }
  return browsers.get(root);
}

const views = () => roots.map((root) => browsers.get(root)?.view ?? {});

function go(browser, view, isSameStep = false) {
  isTyping = false;
  browser.show(view);
  history[isSameStep ? "replaceState" : "pushState"]({ views: views() }, "");
}

function restore() {
  isTyping = false;
  // A link within the page makes a step with no state, and keeps the views.
  if (!history.state) return history.replaceState({ views: views() }, "");
  roots.forEach((root, number) => {
    const view = history.state.views[number] ?? {};
    if (JSON.stringify(view) === JSON.stringify(browsers.get(root)?.view ?? {})) return;
    root.closest("details").open = true;
    browserOf(root).show(view);
  });
  openers[history.state.opener]?.focus({ preventScroll: true });
}

document.addEventListener("click", (event) => {
  const opener = event.target.closest("[data-opens]");
  if (!opener) return;
  const { opens, ...view } = opener.dataset;
  const root = roots.find((each) => each.dataset.browser === opens);
  const browser = browserOf(root);
  const labelling = browser.list.labellings[view.labelling ?? 0];
  if ("label" in view) {
    const place = String(labelling.options.indexOf(view.label));
    delete view.label;
    view[`label${Number(view.labelling ?? 0) || ""}`] = place;
  }
  history.replaceState({ ...history.state, opener: openers.indexOf(opener) }, "");
  root.closest("details").open = true;
  go(browser, view);
  root.scrollIntoView();
  browser.found.focus({ preventScroll: true });
});

for (const root of roots) {
  const fold = root.closest("details");
  if (fold.open) browserOf(root);
  else fold.addEventListener("toggle", () => browserOf(root), { once: true });
}
// Half a number reads as another number, so a narrow column at the edge is shown whole or not at all.
function hideCutColumn(pane) {
  const table = pane.querySelector("table");
  const edge = pane.getBoundingClientRect().left + pane.clientWidth;
  const cells = [...(table.rows[table.rows.length - 1]?.cells ?? [])].map((cell) => cell.getBoundingClientRect());
  const cut = cells.find((cell) => cell.left < edge && cell.right > edge + 1 && cell.width < pane.clientWidth / 2);
  table.style.clipPath = cut ? `inset(0 ${table.getBoundingClientRect().right - cut.left}px 0 0)` : "";
}

const resizing = new ResizeObserver((changes) => changes.forEach(({ target }) => hideCutColumn(target.closest(".scroll"))));
for (const pane of document.querySelectorAll(".scroll:has(table)")) {
  pane.addEventListener("scroll", () => hideCutColumn(pane), { passive: true });
  [pane, pane.querySelector("table")].forEach((each) => resizing.observe(each));
}
addEventListener("popstate", restore);
restore();
