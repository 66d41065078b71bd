-- Columns named spec, request, settings, result, premises and data hold JSON.
-- `input` is a content hash. `location` is where that input lay, so a changed file is recognised.
-- `workspace` names the Workspace that wrote the row: with `fresh`, it reads only its own.

CREATE TABLE runs (
    id TEXT PRIMARY KEY, resume_key TEXT, input TEXT NOT NULL, location TEXT NOT NULL, workspace TEXT NOT NULL,
    request TEXT NOT NULL, settings TEXT NOT NULL, finished INTEGER NOT NULL DEFAULT 0,
    starts INTEGER NOT NULL DEFAULT 1, started REAL NOT NULL, ended REAL, result TEXT
);
CREATE INDEX runs_by_key ON runs (resume_key);

-- What a run has seen outside its input. It is resumed only if all of that still holds.
CREATE TABLE run_premises (
    run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE, name TEXT NOT NULL, value TEXT NOT NULL,
    PRIMARY KEY (run, name) ON CONFLICT REPLACE
);

CREATE TABLE tasks (
    run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE, name TEXT NOT NULL, parent TEXT,
    after TEXT NOT NULL, held_back_by TEXT, spec TEXT NOT NULL, state TEXT NOT NULL DEFAULT 'queued',
    round INTEGER NOT NULL DEFAULT 0, claims INTEGER NOT NULL DEFAULT 0, peer TEXT, lease REAL,
    reason TEXT NOT NULL DEFAULT '', entry INTEGER,
    UNIQUE (run, name)
);
CREATE INDEX tasks_by_state ON tasks (run, state);
CREATE INDEX tasks_by_parent ON tasks (run, parent);

CREATE TABLE turns (
    run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE, task TEXT NOT NULL, round INTEGER NOT NULL,
    number INTEGER NOT NULL, peer TEXT NOT NULL, prompt TEXT NOT NULL, reply TEXT NOT NULL, time REAL NOT NULL,
    UNIQUE (run, task, round, number) ON CONFLICT REPLACE
);

-- Attempt 0 is what the user is told.
CREATE TABLE outcomes (
    run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE, question INTEGER NOT NULL, attempt INTEGER NOT NULL,
    entry INTEGER NOT NULL,
    PRIMARY KEY (run, question, attempt) ON CONFLICT REPLACE
);

CREATE TABLE events (
    id INTEGER PRIMARY KEY, run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE, time REAL NOT NULL,
    kind TEXT NOT NULL, peer TEXT, data TEXT NOT NULL
);
CREATE INDEX events_by_run ON events (run);

-- A run that was resumed has a row for each start.
CREATE TABLE usage (
    run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE, start INTEGER NOT NULL, model TEXT NOT NULL,
    calls INTEGER NOT NULL, tokens_in INTEGER NOT NULL, tokens_out INTEGER NOT NULL,
    cached_tokens INTEGER NOT NULL, reasoning_tokens INTEGER NOT NULL, cost REAL, rows_judged INTEGER NOT NULL,
    PRIMARY KEY (run, start, model)
);

CREATE TABLE entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT, run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    input TEXT NOT NULL, workspace TEXT NOT NULL, premises TEXT NOT NULL, name TEXT NOT NULL,
    listed INTEGER NOT NULL, retired INTEGER NOT NULL DEFAULT 0, time REAL NOT NULL, spec TEXT NOT NULL,
    checksum TEXT NOT NULL, evidence BLOB NOT NULL, value BLOB NOT NULL
);
CREATE INDEX entries_by_name ON entries (input, name);
CREATE INDEX entries_by_run ON entries (run);

CREATE TABLE replies (
    run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE, workspace TEXT NOT NULL, input TEXT NOT NULL,
    prompt_hash TEXT NOT NULL, text TEXT NOT NULL
);
CREATE INDEX replies_by_key ON replies (prompt_hash);

CREATE TABLE definitions (
    id TEXT NOT NULL, run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE, input TEXT NOT NULL,
    location TEXT NOT NULL, workspace TEXT NOT NULL, name TEXT NOT NULL, spec TEXT NOT NULL,
    example TEXT NOT NULL, time REAL NOT NULL, borrowed TEXT NOT NULL DEFAULT '[]',
    neighbours INTEGER NOT NULL DEFAULT 0
);

-- `identity` is a hash of a model's name, URL and extra fields. Its work is kept under `stored_name`, which is
-- `own_name` unless the user has said that it is the same as another.
CREATE TABLE models (
    identity TEXT PRIMARY KEY, name TEXT NOT NULL, origin TEXT NOT NULL, own_name TEXT NOT NULL,
    stored_name TEXT NOT NULL
);

-- `model` is an identity.
CREATE TABLE habits (model TEXT PRIMARY KEY ON CONFLICT REPLACE, spec TEXT NOT NULL);

-- `doubt` is 0 unless the labeller marked the row as doubtful.
CREATE TABLE judgements (
    id INTEGER PRIMARY KEY AUTOINCREMENT, definition TEXT NOT NULL, model TEXT NOT NULL, text_hash BLOB NOT NULL,
    text TEXT NOT NULL, value TEXT NOT NULL, doubt INTEGER NOT NULL, run TEXT NOT NULL, workspace TEXT NOT NULL
);
CREATE INDEX judgements_by_definition ON judgements (definition);
CREATE INDEX judgements_by_user ON judgements (definition) WHERE model = '<user>';

-- Rows that a run is having judged now. A claim lasts while the lock of its name is held.
CREATE TABLE claims (
    name TEXT PRIMARY KEY, job TEXT NOT NULL, run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    texts BLOB NOT NULL
);

-- `population`, `sample` and `disputed` are texts, as numbers made from their hashes. Format 1 kept none.
CREATE TABLE audits (
    run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE, workspace TEXT NOT NULL, location TEXT NOT NULL,
    definition TEXT NOT NULL, models TEXT NOT NULL, sampled INTEGER NOT NULL, agreed INTEGER NOT NULL,
    population BLOB, sample BLOB, disputed BLOB
);

-- The tables of an input that is in no file, for the page.
CREATE TABLE inputs (
    input TEXT PRIMARY KEY ON CONFLICT IGNORE, run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    tables BLOB NOT NULL
);

-- The definitions that a codebook has held. `file` is a hash of its path, and `used` the latest time.
CREATE TABLE codebooks (
    file TEXT NOT NULL, definition TEXT NOT NULL, run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    used REAL NOT NULL, UNIQUE (file, definition)
);

-- Rows for the user to label. `population`, `drawn` and `labelled` are texts, as in audits, and `drawn` has one
-- for each row. If the rows were not drawn at random, it is empty.
CREATE TABLE checks (
    id INTEGER PRIMARY KEY, run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE, workspace TEXT NOT NULL,
    definition TEXT NOT NULL, model TEXT NOT NULL, population BLOB NOT NULL, drawn BLOB NOT NULL,
    labelled BLOB NOT NULL
);
