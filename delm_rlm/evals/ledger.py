"""The folder of results: the settings that made them, a line for each question, and a summary."""

import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from delm_rlm.errors import InputError
from delm_rlm.locks import try_lock

Line = dict[str, Any]
RESULTS, SETTINGS, SUMMARY = "results.jsonl", "settings.json", "summary.json"


class Ledger:
    def __init__(self, folder: Path, settings: dict[str, Any]) -> None:
        self._folder = folder
        self.lines: dict[str, Line] = {}
        """By id."""
        if (folder / SETTINGS).exists():
            earlier = json.loads((folder / SETTINGS).read_text())
            if changed := [name for name in settings if earlier.get(name) != settings[name]]:
                was = ", ".join(f"{name}={earlier.get(name)}" for name in changed)
                raise InputError(f"{folder} holds results made with {was}. Name another folder with --out.")
        elif (folder / RESULTS).exists() or (folder / SUMMARY).exists():
            raise InputError(f"{folder} holds results of unknown settings. Name another folder with --out.")
        else:
            self._write(SETTINGS, json.dumps(settings, indent=2) + "\n")
        if (folder / RESULTS).exists():
            # What follows the last line break is a write that was cut short.
            *whole, _ = (folder / RESULTS).read_text().split("\n")
            self.lines = {str(line["id"]): line for line in map(json.loads, whole)}
            self.tidy()

    def add(self, lines: list[Line]) -> None:
        self.lines |= {str(line["id"]): line for line in lines}
        with (self._folder / RESULTS).open("a") as file:
            file.write(_jsonl(lines))

    def tidy(self) -> None:
        """Leave one line for each question."""
        self._write(RESULTS, _jsonl(self.lines.values()))

    def summarise(self, summary: dict[str, Any]) -> None:
        self._write(SUMMARY, json.dumps(summary, indent=2) + "\n")

    def _write(self, name: str, text: str) -> None:
        draft = self._folder / f".{name}.draft"
        draft.write_text(text)
        draft.replace(self._folder / name)


def _jsonl(lines: Iterable[Line]) -> str:
    return "".join(json.dumps(line) + "\n" for line in lines)


@contextmanager
def open_ledger(folder: Path, settings: dict[str, Any]) -> Iterator[Ledger]:
    with ExitStack() as held:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            if not (lock := try_lock(folder / ".lock")):
                raise InputError(f"Another evaluation is writing to {folder}.")
            held.enter_context(lock)
            ledger = Ledger(folder, settings)
        except (OSError, json.JSONDecodeError) as error:
            raise InputError(f"Cannot keep results in {folder}: {error}") from None
        held.callback(ledger.tidy)
        yield ledger
