"""`tally` and `ask` on many distinct rows and on a large log, against an instant stand-in endpoint.

    python benchmarks/scale.py [--rows 1000000] [--log-megabytes 1000]

Each trial is a new process with an empty store; the stand-in is served from this one. Every count is checked.
About one label in 100 is doubtful, so that `ask` works out a range.
Memory is the peak PSS of the process tree (Linux). Replay and probes are given as shares of the time.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any
from zlib import crc32

from harness import Measured, at_most, environment, header, measure, row, write_log

PATTERN = r"^(?P<time>\S+) (?P<level>\w+) (?P<service>\w+) (?P<message>.*)"


def timed(owner: Any, name: str) -> list[float]:
    """The seconds of each call, from now on."""
    function, seconds = getattr(owner, name), []

    async def timing(*arguments: Any) -> Any:
        since = time.perf_counter()
        result = await function(*arguments)
        seconds.append(time.perf_counter() - since)
        return result

    setattr(owner, name, timing)
    return seconds


def trial(command: str, path: str) -> None:
    from scripted import LABELS

    from delm_rlm import Workspace

    with Workspace(path) as workspace:
        from delm_rlm.core.gate import probes, replay

        replayed, probed = timed(replay, "_run_cells"), timed(probes.Probes, "run")
        is_log = path.endswith(".log")
        if command == "ask":
            answer = workspace.ask(f"How many {'errors' if is_log else 'tickets'} are bugs?")
            count, usage = answer.value, answer.usage
        else:
            options = {"pattern": PATTERN, "where": "level == 'ERROR'"} if is_log else {"by": "region"}
            tally = workspace.tally("message" if is_log else "body", LABELS, **options)
            count, usage = tally.counts["bug"], tally.usage
    gate = {"replay": sum(replayed), "probes": sum(probed)}
    print(json.dumps({"count": count, "root": usage["models"]["root"]["tokens_in"]} | gate))


def run(command: str, name: str, path: Path, count: int) -> tuple[Measured, int]:
    from endpoint import Endpoint
    from scripted import LABELS, Model, numbered, rows_of, topic

    model = Model()
    model.label = lambda request: numbered(
        topic(text) + "?" * (crc32(text.encode()) % 100 == 0) for text in rows_of(request)
    )
    model.plan("tickets", f"answer(int((label(rows.body, {LABELS!r}) == 'bug').sum()))")
    model.plan(
        "errors",
        f"records = parse({PATTERN!r})\nerrors = records.message[records.level == 'ERROR']\n"
        f"answer(int((label(errors, {LABELS!r}) == 'bug').sum()))",
    )
    with Endpoint(model) as endpoint, tempfile.TemporaryDirectory() as store:
        env = environment(endpoint.url, Path(store), max_calls=10**6)
        measured = measure([sys.executable, __file__, "--trial", command, path], env).checked()
    result, size = json.loads(measured.output), path.stat().st_size / 1e6
    assert result["count"] == count, (result, count)
    row(
        f"`{command}`",
        f"{name} ({size:,.0f} MB)",
        f"{measured.seconds:.1f} s",
        f"{measured.cpu:.1f} s",
        f"{measured.megabytes:,.0f} MB, {at_most(measured.megabytes, round(4 * size + 600))}",
        f"{result['root']:,}",
        f"{(share := result['replay'] / measured.seconds):.2f}, {at_most(share, 0.5)}",
        f"{(share := result['probes'] / measured.seconds):.3f}, {at_most(share, 0.2)}",
    )
    return measured, result["root"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000, help="and a tenth of it; 0 leaves them out")
    parser.add_argument("--log-megabytes", type=int, default=1000, help="0 leaves the log out")
    parser.add_argument("--trial", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.trial:
        return trial(*arguments.trial)
    from scripted import tickets

    header("Command", "Input", "Time", "CPU", "Peak memory", "Root tokens", "Replay", "Probes")
    runs: dict[str, list[tuple[Measured, int]]] = {"tally": [], "ask": []}
    with tempfile.TemporaryDirectory() as folder:
        for size in filter(None, (arguments.rows // 10, arguments.rows)):
            tickets(size).to_csv(path := Path(folder, "tickets.csv"), index=False)
            for command, results in runs.items():
                results.append(run(command, f"{size:,} rows", path, len(range(1, size, 3))))
        if arguments.log_megabytes:
            crashes = write_log(path := Path(folder, "service.log"), arguments.log_megabytes * 1e6)
            for command in runs:
                run(command, "log, 1% labelled", path, crashes)
    if arguments.rows:
        header("Ten times the rows", "Time", "CPU", "Root tokens")
        for command, ((small, few), (large, many)) in runs.items():
            ratios = large.seconds / small.seconds, large.cpu / small.cpu
            row(f"`{command}`", *(f"{r:.1f}x, {at_most(r, 12)}" for r in ratios), f"{many / few:.2f}x")
    return None


if __name__ == "__main__":
    main()
