"use strict";
// Rows are drawn a hundred at a time, and only ever through textContent.
const STEP = 100;
const MARKS = [null, ["doubtful", "doubtful"], ["corrected", "corrected by the user"]];
const lists = new Map();

function list(number) {
  if (!lists.has(number)) lists.set(number, JSON.parse(document.getElementById(`list-${number}`).textContent));
  return lists.get(number);
}

function addRow(body, rows, at) {
  const line = body.insertRow();
  const add = (text, className = "") => Object.assign(line.insertCell(), { textContent: text, className });
  add(rows.row[at] || "", "n faint");
  if (rows.groups.length) add([rows.group[at]].flat().map((group) => rows.groups[group]).join(", "));
  const label = add(rows.labels[rows.label[at]]);
  if (rows.mark[at]) {
    const [className, textContent] = MARKS[rows.mark[at]];
    label.append(Object.assign(document.createElement("span"), { className, textContent }));
  }
  add(rows.text[at]);
}

function setUp(browser) {
  const rows = list(browser.dataset.rows);
  const [search, label, group, mark] = ["search", "label", "group", "mark"].map((name) => browser.querySelector(`[name=${name}]`));
  const [body, more, found, pane] = ["tbody", ".more", "output", ".scroll"].map((name) => browser.querySelector(name));
  let matches = [];
  for (const [select, names] of [[label, rows.labels], [group, rows.groups]]) {
    names.forEach((name, place) => select.add(new Option(name, place)));
    select.hidden = names.length < 2;
  }

  function draw() {
    for (const at of matches.slice(body.rows.length, body.rows.length + STEP)) addRow(body, rows, at);
    more.hidden = body.rows.length >= matches.length;
  }

  function filter() {
    const words = search.value.trim().toLowerCase();
    if (words) rows.lower ??= rows.text.map((text) => text.toLowerCase());
    const chosen = [label, group, mark].filter((select) => select.value).map((select) => [rows[select.name], Number(select.value)]);
    matches = [...rows.text.keys()].filter(
      (at) => chosen.every(([column, value]) => column[at] === value || column[at].includes?.(value)) && (!words || rows.lower[at].includes(words)),
    );
    found.textContent = `${matches.length.toLocaleString("en")} of ${rows.text.length.toLocaleString("en")} rows`;
    body.replaceChildren();
    pane.scrollTop = 0;
    draw();
  }

  browser.addEventListener("input", filter);
  more.addEventListener("click", draw);
  browser.closest("section").addEventListener("click", (event) => {
    const wanted = event.target.dataset;
    if (wanted.list !== browser.dataset.rows) return;
    search.value = "";
    label.value = "label" in wanted ? rows.labels.indexOf(wanted.label) : "";
    group.value = rows.groups.length ? (wanted.group ?? "") : "";
    mark.value = wanted.mark ?? "";
    filter();
    browser.scrollIntoView();
  });
  filter();
}

for (const browser of document.querySelectorAll(".browser")) {
  const fold = browser.closest("details");
  if (fold.open) setUp(browser);
  else fold.addEventListener("toggle", () => setUp(browser), { once: true });
}
