"""From store format 1 (release 0.1) to the present one. The caller holds one transaction around it all.

It works on stored JSON alone, so that it stays right however the classes change.
"""

import json
import re
import sqlite3
from typing import Any

_RENAMES = """
    runs key resume_key, runs place location, runs leg starts, tasks held_by_task held_back_by,
    usage leg start, entries audience premises, entries pins evidence, replies key prompt_hash,
    definitions place location, judgements key text_hash, audits place location
"""
_STATEMENTS = (
    "CREATE TABLE habits (model TEXT PRIMARY KEY ON CONFLICT REPLACE, spec TEXT NOT NULL)",
    "ALTER TABLE definitions ADD COLUMN borrowed TEXT NOT NULL DEFAULT '[]'",
    "ALTER TABLE definitions ADD COLUMN neighbours INTEGER NOT NULL DEFAULT 0",
    """CREATE TABLE run_premises (
        run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE, name TEXT NOT NULL, value TEXT NOT NULL,
        PRIMARY KEY (run, name) ON CONFLICT REPLACE)""",
    """CREATE TABLE models (
        identity TEXT PRIMARY KEY, name TEXT NOT NULL, origin TEXT NOT NULL, own_name TEXT NOT NULL,
        stored_name TEXT NOT NULL)""",
    """CREATE TABLE claims (
        name TEXT PRIMARY KEY, job TEXT NOT NULL, run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
        texts BLOB NOT NULL)""",
    """CREATE TABLE inputs (
        input TEXT PRIMARY KEY ON CONFLICT IGNORE, run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
        tables BLOB NOT NULL)""",
    """CREATE TABLE codebooks (
        file TEXT NOT NULL, definition TEXT NOT NULL, run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
        used REAL NOT NULL, UNIQUE (file, definition))""",
    """CREATE TABLE checks (
        id INTEGER PRIMARY KEY, run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE, workspace TEXT NOT NULL,
        definition TEXT NOT NULL, model TEXT NOT NULL, population BLOB NOT NULL, drawn BLOB NOT NULL,
        labelled BLOB NOT NULL)""",
    "CREATE INDEX judgements_by_user ON judgements (definition) WHERE model = '<user>'",
    *(f"ALTER TABLE audits ADD COLUMN {name} BLOB" for name in ("population", "sample", "disputed")),
    "UPDATE runs SET result = json_set(result, '$.format', 1) WHERE finished",
    # What their tools gave cannot be checked, since the arguments were not kept.
    "UPDATE runs SET resume_key = NULL WHERE json_extract(request, '$.tools') != '{}'",
    # A tally has no tasks. What a stopped one has paid for is in its judgements.
    "DELETE FROM tasks WHERE run IN "
    "(SELECT id FROM runs WHERE NOT finished AND json_extract(request, '$.plan') IS NOT NULL)",
)
Json = dict[str, Any]


def from_format_1(db: sqlite3.Connection) -> None:
    for table, old, new in map(str.split, _RENAMES.split(",")):
        db.execute(f"ALTER TABLE {table} RENAME COLUMN {old} TO {new}")
    for run, settings in db.execute("SELECT id, settings FROM runs").fetchall():
        _keep_failure(db, run)
        _convert_tasks(db, run, json.loads(settings))
        _convert_entries(db, run, json.loads(settings))
    for statement in _STATEMENTS:
        db.execute(statement)


def _keep_failure(db: sqlite3.Connection, run: str) -> None:
    """Why a tally failed stood only in its last task."""
    db.execute(
        "UPDATE runs SET result = json_set(result, '$.reason', "
        "coalesce((SELECT reason FROM tasks WHERE run = :run AND name = 'count'), '')) "
        "WHERE id = :run AND json_extract(request, '$.plan') IS NOT NULL",
        {"run": run},
    )


def _convert_tasks(db: sqlite3.Connection, run: str, settings: Json) -> None:
    for rowid, spec in db.execute("SELECT rowid, spec FROM tasks WHERE run = ?", [run]).fetchall():
        old = json.loads(spec)
        new = {name: old[name] for name in ("questions", "attempt", "rows", "depth", "after")}
        new |= {"root_task": old["family"], "payload": _payload(old, settings)}
        db.execute("UPDATE tasks SET spec = ? WHERE rowid = ?", [json.dumps(new), rowid])


def _payload(task: Json, settings: Json) -> Json:
    if task["slices"] is not None:
        return {"kind": "slices", "slices": task["slices"], "brief": task["brief"], "cell": task["cell"]}
    if task["units"]:
        return {"kind": "summaries", "unit_tokens": task["unit_tokens"], "units": task["units"]}
    if task["unit_tokens"]:
        return {"kind": "outline", "unit_tokens": task["unit_tokens"]}
    if task["cell"]:
        return {"kind": "cell", "cell": task["cell"]}
    if task["brief"]:
        first_slice = task["after"][0] if task["rows"] and task["after"] else None
        return {"kind": "brief", "brief": task["brief"], "same_as": first_slice}
    return {"kind": "attempts" if settings["attempts"] > 1 and not task["attempt"] else "questions"}


def _convert_entries(db: sqlite3.Connection, run: str, settings: Json) -> None:
    stored = db.execute("SELECT id, spec FROM entries WHERE run = ?", [run]).fetchall()
    for number, spec in stored:
        entry = json.loads(spec)
        evidence = _evidence(db, entry, settings)
        entry["root_task"], entry["is_pinned"] = entry.pop("family"), bool(entry["question"])
        entry["premises"], entry["is_of_format_1"] = _premises(db, run, entry, settings), True
        if entry.pop("planned"):  # a tally's, which is made again from its plan and not from cells
            entry |= {"cells": [], "listed": False, "gist": entry["shape"]}
        # The blob is a line of JSON, and then the tables of judged rows, which stay as they are.
        (blob,) = db.execute("SELECT evidence FROM entries WHERE id = ?", [number]).fetchone()
        db.execute(
            "UPDATE entries SET spec = ?, premises = ?, listed = ?, evidence = ? WHERE id = ?",
            [
                json.dumps(entry),
                json.dumps(entry["premises"]),
                entry["listed"],
                json.dumps(evidence).encode() + blob[blob.index(b"\n") :],
                number,
            ],
        )


def _evidence(db: sqlite3.Connection, entry: Json, settings: Json) -> list[Json]:
    evidence = [
        {"kind": "judged", **scope, "embedded": settings["local"], "table": table}
        for table, scope in enumerate(entry.pop("scopes"))
    ]
    evidence += [{"kind": "parsed", **parse, "within": entry["rows"]} for parse in entry.pop("parses")]
    if count := entry.pop("free_replies"):
        evidence.append({"kind": "free replies", "count": count})
    if entry["joins"] and not entry["planned"]:
        query = "SELECT json_extract(spec, '$.rows') FROM entries WHERE id = ?"
        slices = [json.loads(db.execute(query, [number]).fetchone()[0]) for number in entry["reads"].values()]
        rows = sum(stop - start for ranges in slices for start, stop in ranges)
        evidence.append({"kind": "sliced", "name": entry["name"], "rows": rows, "slices": len(slices)})
    return evidence


def _premises(db: sqlite3.Connection, run: str, entry: Json, settings: Json) -> Json:
    audience, question = entry.pop("audience"), entry.pop("question")
    premises = {"run": run} if audience else {}
    if audience.startswith("["):  # the models' names, and for a sample its tolerance after them
        premises = {"models": json.dumps([settings["root"], settings["sub"]])}
        premises |= {} if audience.endswith("]") else {"tolerance": str(settings["tolerance"])}
    request = json.loads(db.execute("SELECT request FROM runs WHERE id = ?", [run]).fetchone()[0])
    if entry["kind"] == "CONSTRAINT":
        question = "\n".join(each["text"] for each in request["questions"])
    if request["plan"]:  # counted again, for free, from rows as they are read now
        premises["selection"] = "unknown"
    # Nobody watched whether its code read the clock, so it is run again if it may have.
    if not entry["planned"] and re.search("(?i)now|today|time|date", json.dumps(entry["cells"])):
        premises["clock"] = "unknown"
    return premises | ({"question": question} if question else {})
