"use strict";
// Labels that the reader has changed. They outlast a reload, and are saved as a file for `delm-rlm check`.
const DATA = JSON.parse(document.getElementById("data").textContent);
const FORMULA = /^'*\s*[=+\-@]/;

const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const placeInTable = new Map();

function ownCell(list, column, at) {
  const table = DATA.tables[list.table];
  if (!placeInTable.has(table)) placeInTable.set(table, new Map(table.row.map((row, place) => [row, place])));
  return table.cells[column][placeInTable.get(table).get(list.row[at])];
}

function judgedText(list, labelling, at) {
  if (labelling.column !== null) return ownCell(list, labelling.column, at);
  return (labelling.hasTexts && DATA.texts[labelling.keys[at]]) || "";
}

class Corrections {
  #labels = new Map();
  #isSaved = false;
  #isKept = true;
  #item = `delm-rlm corrections ${DATA.run}`;
  #bar = document.getElementById("corrections");

  constructor(redraw) {
    this.redraw = redraw;
    this.#load();
    this.#bar.querySelector(".save").addEventListener("click", () => this.#save());
    this.#bar.querySelector(".discard").addEventListener("click", () => this.#discard());
    addEventListener("storage", (event) => event.key === this.#item && (this.#load(), redraw()));
    addEventListener("beforeunload", (event) => {
      if (this.#labels.size && !this.#isSaved && !this.#isKept) event.preventDefault();
    });
  }

  // A change is to a text, and so to every row that has it.
  #key = (labelling, at) => `${labelling.definition}-${DATA.keys[labelling.keys[at]]}`;

  of(labelling, at) {
    const label = this.#labels.size ? this.#labels.get(this.#key(labelling, at)) : undefined;
    return label === labelling.options[labelling.codes[at]] ? undefined : label;
  }

  set(labelling, at, label) {
    if (label === labelling.options[labelling.codes[at]]) this.#labels.delete(this.#key(labelling, at));
    else this.#labels.set(this.#key(labelling, at), label);
    this.#keep(false);
  }

  // The browser keeps hashes and labels, and none of the input's text.
  #load() {
    try {
      const kept = JSON.parse(localStorage.getItem(this.#item));
      [this.#labels, this.#isSaved] = [new Map(kept?.labels), Boolean(kept?.isSaved)];
    } catch {
      this.#isKept = false;
    }
    this.#tell();
  }

  #keep(isSaved) {
    this.#isSaved = isSaved;
    try {
      if (this.#labels.size) localStorage.setItem(this.#item, JSON.stringify({ labels: [...this.#labels], isSaved }));
      else localStorage.removeItem(this.#item);
    } catch {
      this.#isKept = false;
    }
    this.#tell();
    this.redraw();
  }

  #lines() {
    const lines = new Map();
    for (const list of this.#labels.size ? DATA.lists : []) {
      for (const labelling of list.labellings) {
        list.row.forEach((row, at) => {
          const label = this.of(labelling, at);
          if (label === undefined) return;
          const id = `r${row}-${this.#key(labelling, at)}-${labelling.seals[labelling.codes[at]]}`;
          lines.set(id, [id, label, judgedText(list, labelling, at)]);
        });
      }
    }
    return [...lines.values()];
  }

  // A file is applied under one set of labels, so each set gets its own.
  #files() {
    const files = new Map();
    for (const line of this.#lines()) {
      const definition = line[0].split("-")[1];
      if (!files.has(definition)) files.set(definition, { name: `corrections${files.size ? `-${files.size + 1}` : ""}.csv`, lines: [] });
      files.get(definition).lines.push(line);
    }
    return [...files.values()];
  }

  #tell() {
    const files = this.#files();
    const count = files.reduce((sum, { lines }) => sum + lines.length, 0);
    this.#bar.querySelector("pre").textContent = files.map(({ name }) => `delm-rlm check ${DATA.run} --corrections ${name}`).join("\n");
    this.#bar.hidden = !count;
    this.#bar.querySelector("b").textContent = `${plural(count, "row")} changed, ${this.#isSaved ? "and saved" : "not yet saved"}.`;
    this.#bar.querySelector(".next").hidden = !this.#isSaved;
  }

  #save() {
    const quoted = (cell) => `"${(FORMULA.test(cell) ? `'${cell}` : cell).replaceAll('"', '""')}"`;
    for (const { name, lines } of this.#files()) {
      // Excel takes a file for UTF-8 only if it has the byte-order mark.
      const parts = ["\ufeffrow_id,label,text\r\n", ...lines.map((cells) => `${cells.map(quoted).join(",")}\r\n`)];
      const href = URL.createObjectURL(new Blob(parts, { type: "text/csv" }));
      Object.assign(document.createElement("a"), { href, download: name }).click();
    }
    this.#keep(true);
  }

  #discard() {
    if (!this.#isSaved && !confirm("Discard the labels that you changed?")) return;
    this.#labels.clear();
    this.#keep(false);
  }
}
