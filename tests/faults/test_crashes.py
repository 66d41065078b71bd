"""The same command goes on from where it was, and pays again only for calls that were in flight."""

import asyncio
import os
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from scripted import COUNT_BILLING, LABELS, numbered, rows_of, tickets, topic

from delm_rlm import StoreError, Workspace
from delm_rlm.core.board.store import Store
from faults.launching import Command, stored

ROWS, IN_FLIGHT = 3000, 4


@pytest.fixture
def ask(model, tmp_path):
    tickets(ROWS).to_csv(path := tmp_path / "many.csv", index=False)
    model.plan("billing", "print(len(rows))", COUNT_BILLING)
    return ["ask", path, "-q", "How many are about billing?", "--concurrency", IN_FLIGHT]


def resumes(model, ask, tmp_path):
    kept = {text for name, text, _ in stored(tmp_path / "store") if name == "sub"}
    assert 0 < len(kept) < ROWS
    assert Command(*ask).wait().billing == ("verified", ROWS // 3)
    paid_twice = {text for text, times in model.rows_sent().items() if times > 1}
    assert len(paid_twice) <= 2 * IN_FLIGHT * 50 and not paid_twice & kept
    assert len(model.of("turn")) == 2


@pytest.fixture
def held_halfway(model):
    """The first event is set when the endpoint is full of calls, which it answers once the second is."""
    halfway, released, held = threading.Event(), threading.Event(), threading.Barrier(IN_FLIGHT)

    def label(request):
        if len(model.requests) > 30 and not released.is_set():
            held.wait(60)
            halfway.set()
            released.wait(60)
        return numbered(map(topic, rows_of(request)))

    model.label = label
    yield halfway, released
    released.set()


def test_after_kill_9(model, ask, tmp_path, held_halfway):
    (halfway, released), running = held_halfway, Command(*ask)
    assert halfway.wait(60)
    running.process.kill()
    assert running.wait().code == -signal.SIGKILL
    released.set()
    resumes(model, ask, tmp_path)
    Store(tmp_path / "store").close()
    assert {path.name for path in (tmp_path / "store" / "locks").iterdir()} <= {"open", "guard"}


@pytest.mark.parametrize("command", ["ask", "tally"])
def test_ctrl_c_sends_no_more_and_stores_what_is_in_flight(model, ask, tmp_path, held_halfway, command):
    arguments = ask if command == "ask" else tally(ask[1])
    (halfway, released), running = held_halfway, Command(*arguments)
    assert halfway.wait(60)
    sent = len(model.requests)
    os.kill(running.process.pid, signal.SIGINT)
    running.wait_for_error(f"{IN_FLIGHT} calls in flight")
    released.set()
    assert (running.wait().code, len(model.requests)) == (130, sent)
    assert {text for name, text, _ in stored(tmp_path / "store") if name == "sub"} == set(model.rows_sent())
    assert Command(*arguments).wait().billing == ("verified", ROWS // 3)
    assert model.rows_sent().total() == ROWS


def test_a_cancelled_coroutine_stores_what_is_in_flight_before_its_workspace_closes(
    model, tmp_path, held_halfway
):
    halfway, released = held_halfway

    async def main():
        async with Workspace(tickets(ROWS), concurrency=IN_FLIGHT, on_event=release_on_notice) as opened:
            labelling = asyncio.create_task(opened.aio.label("body", LABELS))
            await asyncio.to_thread(halfway.wait, 60)
            labelling.cancel()

    def release_on_notice(event):
        if event.kind == "notice":
            released.set()

    asyncio.run(main())
    kept = {text for name, text, _ in stored(tmp_path / "store") if name == "sub"}
    assert kept == set(model.rows_sent()) and len(kept) < ROWS


def test_cancelled_again_it_leaves_at_once(model, held_halfway):
    halfway, released = held_halfway

    async def labelling():
        async with Workspace(tickets(ROWS), concurrency=IN_FLIGHT, on_event=events.append) as opened:
            await opened.aio.label("body", LABELS)

    async def main():
        task = asyncio.create_task(labelling())
        await asyncio.to_thread(halfway.wait, 60)
        task.cancel()
        while "notice" not in {event.kind for event in events}:
            await asyncio.sleep(0.01)
        task.cancel()

    events, started = [], time.monotonic()
    asyncio.run(main())
    assert not released.is_set() and time.monotonic() < started + 55  # the endpoint holds calls for 60 s


def test_ctrl_c_while_the_libraries_load_is_heard_even_where_errors_are_swallowed(tickets_csv):
    program = f"""
import os, signal, sys
def hook(event, arguments):
    if event == "import" and arguments[0] == "typer":
        try:
            os.kill(os.getpid(), signal.SIGINT)
            sum(range(10**6))
        except BaseException:
            pass
sys.addaudithook(hook)
sys.argv = ["delm-rlm", "tally", {str(tickets_csv)!r}]
from delm_rlm.__main__ import main
main()
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (130, "", "Interrupted.\n")


def test_after_a_full_disk(model, ask, tmp_path):
    stopped = Command(*ask, file_bytes=1_500_000).wait()
    assert stopped.code == 2 and "run the same command again" in stopped.errors
    resumes(model, ask, tmp_path)


def test_nothing_is_sent_after_the_first_write_that_fails(model, workspace, tmp_path):
    opened = workspace(tickets(ROWS), concurrency=IN_FLIGHT, model="sub")
    with closing(sqlite3.connect(tmp_path / "store" / "store.sqlite")) as db:
        refusal = "WHEN NEW.id > 500 BEGIN SELECT RAISE(ABORT, 'no room'); END"
        db.execute(f"CREATE TRIGGER full AFTER INSERT ON judgements {refusal}")
    with pytest.raises(StoreError, match="no room"):
        opened.tally("body", LABELS)
    assert model.rows_sent().total() <= 500 + IN_FLIGHT * 50


def tally(path):
    return ["tally", path, "--text", "body", "--labels", ",".join(LABELS), "--concurrency", IN_FLIGHT]


def test_two_processes_on_files_that_overlap_pay_once_for_each_row(model, ask, tmp_path):
    model.endpoint.latency = 0.05
    tickets(ROWS + 1).to_csv(longer := tmp_path / "longer.csv", index=False)
    both = [Command(*tally(path)) for path in (ask[1], longer)]
    assert [running.wait().billing[1] for running in both] == [ROWS // 3, ROWS // 3 + 1]
    assert (model.rows_sent().total(), model.rows_sent("root").total()) == (ROWS + 1, 50)


def test_runs_on_other_rows_do_not_wait_for_each_other(model, workspace):
    both_asked = threading.Barrier(2)
    model.label = lambda request: (both_asked.wait(60), numbered(map(topic, rows_of(request))))[1]
    halves = [workspace(tickets(60)[start : start + 30]) for start in (0, 30)]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda half: half.tally("body", LABELS).counts["bug"], halves)) == [10, 10]


def test_two_processes_share_a_store_and_pay_once(model, ask):
    model.endpoint.latency = 0.05
    both = [Command(*ask), Command(*tally(ask[1]))]
    assert [running.wait().billing for running in both] == [("verified", ROWS // 3)] * 2
    assert model.rows_sent().total() == ROWS
