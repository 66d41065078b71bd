"""Real nodes, kernels and HTTP. The last test on the two-node cluster kills a node."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

import psutil
import pytest
from scripted import COUNT_BILLING, LABELS, cell, tickets

from delm_rlm import inputs
from delm_rlm.asking import ask
from delm_rlm.engine import Engine
from delm_rlm.errors import InputError
from delm_rlm.llm import Budget, Client
from delm_rlm.settings import Settings

ray = pytest.importorskip("ray")
pytestmark = pytest.mark.xdist_group("cluster")
linux = pytest.mark.skipif(sys.platform != "linux", reason="takes Landlock away")

QUESTIONS = ["How many billing?", "How many bug?", "How many other in the EU?"]


def nodes_at_work(events):
    node = {event.peer: event.data["node"] for event in events if event.kind == "placed"}
    return {node[event.peer] for event in events if event.kind == "admitted"}


def assert_loopback_only(processes):
    listening = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            listening += [c.laddr.ip for c in process.net_connections() if c.status == "LISTEN"]
    assert listening
    assert all(ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in listening)


def plan_for_two_peers(model, second, third, *later):
    """The last two questions wait for each other, so each is held by a peer of its own."""
    both = threading.Barrier(2, timeout=60)
    model.plan("billing?", COUNT_BILLING)
    model.plan("bug?", lambda _: (both.wait(), cell(second))[1])
    model.plan("EU?", lambda _: (both.wait(), cell(third))[1], *later)


def test_two_nodes_give_the_answers_of_one_machine_and_never_see_the_key(
    cluster, model, workspace, tmp_path, monkeypatch
):
    monkeypatch.setenv("DELM_RLM_API_KEY", cluster.key)
    events, called = [], []

    def home_region() -> str:
        """Where the office is."""
        called.append(os.getpid())
        return "EU"

    def not_negative(question, value):
        called.append(os.getpid())
        return "it is negative" if value < 0 else None

    other = f"found = label(rows.body, {LABELS!r})[rows.region == home_region()] == 'other'\n"
    bugs = COUNT_BILLING.replace("== 'billing'", "== 'bug'")
    plan_for_two_peers(model, bugs, other + "answer(-int(found.sum()))", "answer(int(found.sum()))")
    options = {"peers": 2, "tools": [home_region], "checks": [not_negative]}
    spread = workspace(cluster=cluster.address, on_event=events.append, **options)
    answers = [(a.status, a.value) for a in spread.ask_many(QUESTIONS)]

    assert answers == [("verified", 40), ("verified", 40), ("verified", 10)]
    assert len(nodes_at_work(events)) == 2
    assert set(model.rows_sent().values()) == {1}
    assert model.rejections() == ["user"]
    assert set(called) == {os.getpid()}
    assert cluster.key in model.requests[0].headers["authorization"]

    alone = workspace(store=tmp_path / "alone", **options)
    assert [(a.status, a.value) for a in alone.ask_many(QUESTIONS)] == answers
    assert spread.tally("body", LABELS, by="region").groups == alone.tally("body", LABELS, by="region").groups

    assert_loopback_only(cluster.processes())
    logs = [path for path in cluster.folder.rglob("*") if path.is_file()]
    assert logs
    assert not [path for path in logs if cluster.key.encode() in path.read_bytes()]

    spread.close()
    assert ray.is_initialized()


def test_engines_on_a_cluster_share_one_budget_and_one_limit(cluster, model):
    events, flying, most, label = [], [], [], model.label

    def label_slowly(request):
        flying.append(request)
        most.append(len(flying))
        time.sleep(0.05)
        flying.remove(request)
        return label(request)

    model.label = label_slowly
    model.plan("billing?", COUNT_BILLING)
    settings = Settings(cluster=cluster.address, peers=1, concurrency=1, max_calls=30, sub_model="root")

    async def spend():
        client, budget = Client(settings), Budget(settings)
        engines = [
            Engine(
                inputs.read(rows), settings, settings.sandbox(), client, budget=budget, on_event=events.append
            )
            for rows in (tickets(240)[:120], tickets(240)[120:])
        ]
        try:
            first = await asyncio.gather(*(ask(engine, QUESTIONS[:1]) for engine in engines))
            model.plan("forever?", "for n in range(30): llm_query(f'{rows.body[0]} {n}')")
            model.query = label_slowly
            second = await asyncio.gather(*(ask(engine, ["Go on forever?"]) for engine in engines))
            return first, second
        finally:
            for each in [*engines, client]:
                await each.close()

    first, second = asyncio.run(spend())
    assert [answer.value for (answer,) in first] == [40, 40]
    placed = {event.data["node"] for event in events if event.kind == "placed"}
    assert placed
    assert placed <= {node["NodeID"] for node in ray.nodes()}  # which of them is for Ray to choose
    assert all(answer.status == "failed" and "--max-calls" in answer.reason for (answer,) in second)
    assert len(model.requests) == 30
    assert max(most) == 1


@pytest.mark.parametrize(
    ("module", "words"),
    [
        ("delm_rlm", "No module named 'delm_rlm'.*\nEvery node needs"),
        pytest.param("jail", "On node .* cannot be jailed", marks=linux),
    ],
)
def test_a_node_that_lacks_something_is_refused_before_any_call(cluster, model, workspace, module, words):
    cluster.hidden.write_text(module)
    try:
        with pytest.raises(InputError, match=words):
            workspace(cluster=cluster.address).ask("How many billing?")
    finally:
        cluster.hidden.write_text("")
    assert not model.requests


def test_a_killed_node_costs_no_row_and_no_stored_turn(cluster, model, workspace):
    events, labelling, killed, label = [], set(), threading.Event(), model.label
    count = "answer(int((label(rows.body + ' {0}', {1!r}) == '{0}').sum()))"
    plan_for_two_peers(model, count.format("bug", LABELS), count.format("other", LABELS))

    def kill_when_both_are_labelling(request):
        if (word := request.last.split()[-1]) in LABELS:
            labelling.add(word)
            if len(labelling) == 2:
                cluster.kill_second()
                killed.set()
            killed.wait(60)
        return label(request)

    model.label = kill_when_both_are_labelling
    spread = workspace(cluster=cluster.address, peers=2, sub_model="root", on_event=events.append)

    assert [(a.status, a.value) for a in spread.ask_many(QUESTIONS)] == [("verified", 40)] * 3
    assert killed.is_set()
    assert len([event for event in events if event.kind == "claimed"]) == 4
    assert len(model.of("turn")) == 3
    assert list(model.rows_sent("root").values()) == [1] * 360
    assert spread.tally(by="region").rows == 120


def test_a_local_cluster_restarts_a_dead_actor_and_leaves_nothing_after_ctrl_c(model, tickets_csv):
    asked, over = threading.Semaphore(0), threading.Event()
    model.turn = lambda _: (asked.release(), over.wait(100), "")[2]
    command = [sys.executable, "-m", "delm_rlm", "ask", tickets_csv, "-q", "Why?", "--cluster", "local"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with psutil.Popen(command, env=os.environ | {"OPENAI_API_KEY": "sk-private"}, **pipes) as process:
        try:
            assert asked.acquire(timeout=60)
            started = process.children(recursive=True)
            assert not [child for child in started if "sk-private" in str(child.environ())]
            assert_loopback_only(started)
            (actor,) = [child for child in started if child.cmdline()[0].startswith("ray::Node")]
            actor.kill()
            assert asked.acquire(timeout=60)
            started += process.children(recursive=True)
            folders = {child.cwd() for child in started if child.is_running() and child.cmdline()}
            process.send_signal(signal.SIGINT)
            output, errors = process.communicate(timeout=60)
        finally:
            over.set()
            if process.poll() is None:
                process.kill()
    assert not output
    assert "Traceback" not in errors
    assert not [p for p in psutil.wait_procs(started, 5)[1] if p.status() != psutil.STATUS_ZOMBIE]
    assert not [folder for folder in folders if Path(folder).exists()]


def test_bad_addresses_are_refused_at_once():
    from delm_rlm.cluster.connection import _is_loopback

    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(InputError, match="No Ray cluster answers"):
            _is_loopback(address)
        for bad in ("nonsense", f"ray://{address}", "127.0.0.1:99999"):
            with pytest.raises(InputError, match="HOST:PORT"):
                _is_loopback(bad)


def test_without_ray_the_error_names_the_extra(monkeypatch, workspace):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.delitem(sys.modules, "delm_rlm.cluster", raising=False)
    with pytest.raises(InputError, match="`ray` extra"):
        workspace(cluster="local")
