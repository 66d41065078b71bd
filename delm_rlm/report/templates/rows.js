// A list of rows with its filters. Rows are drawn a hundred at a time, and only ever through textContent.
const STEP = 100;
const MARKS = ["", "doubtful", "by a person"];
const CHANGED = "3";
const LONG_CELL = 40;
const LETTERS = { ß: "ss", æ: "ae", œ: "oe", ø: "o", ł: "l", đ: "d", ð: "d", þ: "th", ı: "i", ς: "σ", "’": "'" };

const folded = (text) =>
  text.normalize("NFKD").toLowerCase().replace(/[\u0300-\u036f]/g, "").replace(/[ßæœøłđðþıς’]/g, (letter) => LETTERS[letter]);
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

class Browser {
  #matches = [];
  #searched;

  constructor(root, corrections) {
    const { list, subsets } = DATA.browsers[root.dataset.browser];
    Object.assign(this, { root, corrections, subsets, list: DATA.lists[list] });
    [this.body, this.more, this.found, this.how, this.clear] = ["tbody", ".more", "output", ".how", ".clear"].map((name) => root.querySelector(name));
    this.columns = this.#columns();
    root.querySelector("thead tr").append(...this.columns.map(({ title, kind }) => element("th", { textContent: title, className: kind })));
    this.#addFilters();
    this.more.addEventListener("click", () => this.#draw()?.focus());
  }

  // What identifies a row comes first, then its label and text, which so stay on the screen.
  #columns() {
    const { list } = this;
    const own = (list.table === null ? [] : DATA.tables[list.table].columns).map((title, column) => {
      const isLong = DATA.tables[list.table].cells[column].some((cell) => cell.length > LONG_CELL);
      return { title, kind: isLong ? "long" : "short", text: (at) => ownCell(list, column, at) };
    });
    const labels = list.labellings.map((labelling, number) => {
      const title = this.#titleOf(number);
      if (labelling.extracted) return { title, kind: "long", text: (at) => labelling.extracted[at] };
      return { title, kind: "label", fill: (cell, at) => this.#fillLabel(cell, labelling, at) };
    });
    const texts = list.labellings.flatMap((labelling) => {
      if (labelling.column !== null) return Object.assign(own[labelling.column], { kind: "long" });
      return labelling.hasTexts ? { title: "text read", kind: "long", text: (at) => judgedText(list, labelling, at) } : [];
    });
    const groups = list.facets
      .filter(({ columns }) => columns.some((name) => !own.some(({ title }) => title === name)))
      .map(({ title, options, codes }) => ({ title, kind: "short", text: (at) => [codes[at]].flat().map((code) => options[code]).join(", ") }));
    const row = { title: list.rowTitle, kind: "short faint", fill: (cell, at) => cell.append(list.row[at] || "") };
    const first = own.slice(0, 1).filter(({ kind }) => kind === "short");
    return [...new Set([row, ...first, ...labels, ...texts, ...own, ...groups])];
  }

  #titleOf(number) {
    const { labellings } = this.list;
    return (labellings[number].extracted ? "extracted" : "label") + (labellings.length > 1 ? ` ${number + 1}` : "");
  }

  #addFilters() {
    const { labellings, facets } = this.list;
    const hasCode = (codes) => (at, value) => [codes[at]].flat().includes(Number(value));
    const marks = [1, 2].filter((mark) => labellings.some((each) => each.marks.includes(mark))).map((mark) => [MARKS[mark], mark]);
    const numbered = (names) => names.map((name, place) => [name, place]);
    let members = new Set();
    this.filters = [
      {
        name: "subset",
        title: "figure",
        options: this.subsets.map(({ title, how, size, number }) => [`${title} (${size.toLocaleString("en")})${how && `, for ${how.split(" ")[0]}`}`, number]),
        prepare: (value) => (members = new Set(this.subsets[value].places)),
        test: (at) => members.has(at),
      },
      ...labellings.map((each, number) => ({ name: `label${number || ""}`, title: this.#titleOf(number), options: numbered(each.options), test: hasCode(each.codes) })),
      ...facets.map(({ name, title, options, codes }) => ({ name, title, options: numbered(options), test: hasCode(codes) })),
      {
        name: "mark",
        title: "mark",
        options: labellings.some((each) => each.terms) ? [...marks, ["changed here", CHANGED]] : marks,
        test: (at, value) => labellings.some((each) => (value === CHANGED ? this.corrections.of(each, at) !== undefined : each.marks[at] === Number(value))),
      },
    ].filter(({ options }) => options.length);
    for (const filter of this.filters) {
      filter.control = element("select", { name: filter.name, ariaLabel: `Filter by ${filter.title}`, autocomplete: "off" });
      filter.control.add(new Option(`any ${filter.title}`, ""));
      for (const [name, value] of filter.options) filter.control.add(new Option(name, value));
      this.root.querySelector(".filters").append(filter.control);
    }
    this.search = this.root.querySelector("[name=search]");
    this.search.hidden = !this.columns.some(({ text }) => text);
    this.controls = [this.search, ...this.filters.map(({ control }) => control)];
  }

  get view() {
    return Object.fromEntries(this.controls.filter(({ value }) => value).map(({ name, value }) => [name, value]));
  }

  // The rows are always drawn from the controls, so that the two cannot disagree.
  show(view) {
    for (const control of this.controls) {
      if (control.value !== (view[control.name] ?? "")) control.value = view[control.name] ?? "";
    }
    const chosen = this.filters.map((filter) => [filter, filter.control.value]).filter(([, value]) => value);
    for (const [filter, value] of chosen) filter.prepare?.(value);
    const words = folded(this.search.value).split(/\s+/).filter(Boolean);
    const texts = this.columns.filter(({ text }) => text);
    if (words.length) this.#searched ??= this.list.row.map((_, at) => folded(texts.map(({ text }) => text(at)).join("\n")));
    this.#matches = [...this.list.row.keys()].filter(
      (at) => chosen.every(([filter, value]) => filter.test(at, value)) && words.every((word) => this.#searched[at].includes(word)),
    );
    const subset = this.subsets[this.view.subset];
    const isCut = subset && subset.places.length < subset.size;
    this.found.textContent = `${this.#matches.length.toLocaleString("en")} of ${plural(this.list.row.length, "row")}`;
    this.how.textContent = subset ? `${subset.title}. ${subset.how}${isCut ? ` This page holds ${subset.places.length.toLocaleString("en")} of its ${plural(subset.size, "row")}.` : ""}` : "";
    this.clear.hidden = !chosen.length && !this.search.value;
    this.body.replaceChildren();
    this.root.querySelector(".scroll").scrollTop = 0;
    this.#draw();
  }

  #draw() {
    const lines = this.#matches.slice(this.body.rows.length, this.body.rows.length + STEP).map((at) => {
      const line = Object.assign(this.body.insertRow(), { tabIndex: -1 });
      for (const { title, kind, text, fill } of this.columns) {
        const cell = Object.assign(line.insertCell(), { className: kind });
        cell.dataset.title = title;
        if (fill) fill(cell, at);
        else cell.textContent = text(at);
      }
      return line;
    });
    this.more.hidden = this.body.rows.length >= this.#matches.length;
    return lines[0];
  }

  #fillLabel(cell, labelling, at) {
    const shown = labelling.options[labelling.codes[at]];
    if (labelling.keys[at] < 0) return cell.append(element("span", { className: "faint", textContent: shown ?? "not labelled" }));
    const select = element("select", { ariaLabel: `Label of row ${this.list.row[at] || ""}`, autocomplete: "off" });
    for (const name of new Set([...labelling.options.slice(0, labelling.terms), shown])) select.add(new Option(name, name));
    select.addEventListener("change", () => this.corrections.set(labelling, at, select.value));
    const was = this.list.facets.find(({ name }) => name === "was");
    const mark = MARKS[labelling.marks[at]];
    const note = element("span", { className: "tag changed" });
    cell.append(select, note);
    if (mark) cell.append(element("span", { className: `tag mark${labelling.marks[at]}`, textContent: mark }));
    if (was?.codes[at] >= 0) cell.append(element("span", { className: "tag", textContent: was.options[was.codes[at]] }));
    cell.refresh = () => {
      const changed = this.corrections.of(labelling, at);
      select.value = changed ?? shown;
      note.textContent = changed === undefined ? "" : `changed from ${shown}`;
    };
    cell.refresh();
  }
}
