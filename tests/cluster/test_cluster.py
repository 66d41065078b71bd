"""Real nodes, kernels and HTTP."""

import asyncio
import os
import secrets
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from importlib.util import find_spec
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

pytestmark = [
    pytest.mark.xdist_group("cluster"),
    pytest.mark.skipif(not find_spec("ray"), reason="needs the ray extra"),
]
linux = pytest.mark.skipif(sys.platform != "linux", reason="takes Landlock away")

QUESTIONS = ["How many billing?", "How many bug?", "How many other in the EU?"]


def placements(events):
    return [(event.peer, event.data["node"]) for event in events if event.kind == "placed"]


def results(answers):
    return [(answer.status, answer.value) for answer in answers]


def read_each(processes, read):
    """A process may end at any moment, and then has nothing to read."""
    readings = {}
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            readings[process] = read(process)
    return readings


def running(processes, command):
    commands = read_each(processes, lambda each: " ".join(each.cmdline()))
    return [process for process, line in commands.items() if command in line]


def templates():
    """This process's own, from which local kernels are forked."""
    return {each.pid for each in running(psutil.Process().children(), "delm_sandbox.template")}


def assert_loopback_only(processes):
    connections = read_each(processes, psutil.Process.net_connections).values()
    listening = [each.laddr.ip for several in connections for each in several if each.status == "LISTEN"]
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
    monkeypatch.setenv("DELM_RLM_API_KEY", key := f"sk-{secrets.token_hex(16)}")
    events, called, before = [], [], templates()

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
    answers = results(spread.ask_many(QUESTIONS))

    assert answers == [("verified", 40), ("verified", 40), ("verified", 10)]
    assert {node for _, node in placements(events)} == set(cluster.nodes)
    assert {peer for peer, _ in placements(events)} == {"peer 1", "peer 2"}
    assert templates() <= before
    assert set(model.rows_sent().values()) == {1}
    assert model.rejections() == ["user"]
    assert set(called) == {os.getpid()}
    assert key in model.requests[0].headers["authorization"]

    alone = workspace(store=tmp_path / "alone", **options)
    assert results(alone.ask_many(QUESTIONS)) == answers

    assert_loopback_only([*cluster.process.children(recursive=True), *psutil.Process().children()])
    logs = [path for path in cluster.folder.rglob("*") if path.is_file()]
    assert logs
    assert not [path for path in logs if key.encode() in path.read_bytes()]

    for node in list(cluster.nodes):
        cluster.kill(node)
    assert spread.verify() == []


def test_calls_from_threads_are_concurrent_and_errors_reach_the_cell(cluster, model, workspace):
    together = threading.Barrier(3, timeout=60)

    def meet(number: int) -> int:
        """Returns once three calls are waiting."""
        together.wait()
        return number

    model.plan(
        "sum?",
        "from concurrent.futures import ThreadPoolExecutor\n"
        "total = sum(ThreadPoolExecutor(3).map(meet, [len(rows), 1, 2]))\n"
        "label(rows.body, 'nonsense')",
        "answer(total)",
    )
    assert results([workspace(cluster=cluster.address, tools=[meet]).ask("The sum?")]) == [("verified", 123)]
    assert "no labels are defined as 'nonsense'" in model.of("turn")[1].last


def test_engines_spread_over_the_nodes_under_one_budget_and_one_limit(cluster, model):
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
            Engine(inputs.read(rows), settings, client, budget=budget, on_event=events.append)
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
    assert {node for _, node in placements(events)} == set(cluster.nodes)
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


def test_a_wrong_token_is_refused_before_any_call(cluster, model, workspace, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "wrong")
    with pytest.raises(InputError, match=r"(?i)Cannot join .*token"):
        workspace(cluster=cluster.address).ask("How many billing?")
    assert not model.requests


def test_a_killed_node_costs_no_row_and_no_turn(cluster, model, workspace):
    events, placed, killed, label = [], threading.Event(), [], model.label

    def follow(event):
        events.append(event)
        if event.kind == "placed":
            placed.set()

    def kill_while_labelling(request):
        if not killed:
            placed.wait(60)
            killed.append(placements(events)[0][1])
            cluster.kill(killed[0])
            time.sleep(1)  # for the loss to be noticed while this reply is awaited
        return label(request)

    model.label = kill_while_labelling
    model.plan(
        "billing?",
        "wanted = 'billing'",
        f"rows = rows[rows.region == 'EU']\nfound = label(rows.body, {LABELS!r})\n"
        "answer(int((found == wanted).sum()))",
    )
    spread = workspace(cluster=cluster.address, concurrency=1, sub_model="root", on_event=follow)

    assert results([spread.ask("How many in the EU are billing?")]) == [("verified", 10)]
    assert [node for _, node in placements(events)] == [*killed, *cluster.nodes, *cluster.nodes]
    assert len([event for event in events if event.kind == "claimed"]) == 1
    assert len(model.of("turn")) == 2
    assert list(model.rows_sent("root").values()) == [1] * 30


def test_a_replay_survives_its_node(cluster, model, workspace):
    events = []

    def kill_second_kernel(event):
        events.append(event)
        if event.kind == "placed" and len(placements(events)) == 2:
            cluster.kill(event.data["node"])

    model.plan("rows?", "import time\nanswer(time.sleep(2) or len(rows))")
    spread = workspace(cluster=cluster.address, on_event=kill_second_kernel)

    assert results([spread.ask("How many rows?")]) == [("verified", 120)]
    assert len(placements(events)) == 3
    assert len(model.of("turn")) == 1


def test_with_no_node_left_a_run_stops_and_resumes_on_a_new_one(cluster, model, workspace, monkeypatch):
    patience = "delm_rlm.cluster.kernels.PATIENCE_SECONDS"

    def kill_all(_):
        monkeypatch.setattr(patience, 1)
        for node in list(cluster.nodes):
            cluster.kill(node)
        return cell(COUNT_BILLING)

    model.plan("billing?", kill_all)
    spread = workspace(cluster=cluster.address)
    stopped = spread.ask("How many billing?")
    assert stopped.status == "failed"
    assert "no node" in stopped.reason

    monkeypatch.setattr(patience, 120)
    cluster.add_node()
    assert results([spread.ask("How many billing?")]) == [("verified", 40)]
    assert len(model.of("turn")) == 1


def test_the_users_own_connection_is_used_and_left_open(cluster, model, tickets_csv):
    model.plan("billing?", COUNT_BILLING)
    program = f"""
import ray, delm_rlm
ray.init({cluster.address!r}, log_to_driver=False)
print(delm_rlm.ask({str(tickets_csv)!r}, "How many billing?", cluster="unused").value, ray.is_initialized())
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=100)
    assert "40 True" in done.stdout.splitlines(), done.stderr


def test_one_local_cluster_follows_another_and_uploads_nothing(model, workspace, monkeypatch):
    monkeypatch.setenv("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "1")
    model.plan("billing?", COUNT_BILLING)
    tokens, before = set(), set(psutil.Process().children())
    for _ in range(2):
        with workspace(cluster="local", fresh=True) as local:
            assert local.ask("How many billing?").value == 40
            (driver,) = set(psutil.Process().children()) - before
            tokens.add(driver.environ()["RAY_AUTH_TOKEN"])
            assert driver.environ()["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] == "0"
            assert not list(Path(driver.cwd()).iterdir())
        assert not driver.is_running()
    assert len(tokens) == 2


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_local_cluster_replaces_a_dead_actor_quietly_and_leaves_nothing(model, tickets_csv, ending):
    asked, killed, over = threading.Semaphore(0), threading.Event(), threading.Event()
    model.plan(
        "Why?",
        lambda _: (asked.release(), killed.wait(100), cell("print(len(rows))"))[2],
        lambda _: (asked.release(), over.wait(100), "")[2],
    )
    command = [sys.executable, "-m", "delm_rlm", "ask", tickets_csv, "-q", "Why?", "--cluster", "local"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with psutil.Popen(command, env=os.environ | {"OPENAI_API_KEY": "sk-private"}, **pipes) as process:
        try:
            assert asked.acquire(timeout=60)
            started = process.children(recursive=True)
            assert "sk-private" not in str(read_each(started, psutil.Process.environ))
            assert_loopback_only(started)
            (actor,) = running(started, "ray::Actor")
            actor.kill()
            killed.set()
            assert asked.acquire(timeout=60)
            assert "120" in model.of("turn")[1].last
            started += process.children(recursive=True)
            folders = set(read_each(started, psutil.Process.cwd).values()) - {""}
            process.send_signal(ending)
            if ending == signal.SIGINT:  # the first waits for the call in flight
                next(line for line in process.stderr if "Ctrl-C again" in line)
                over.set()
            output, errors = process.communicate(timeout=60)
        finally:
            killed.set()
            over.set()
            if process.poll() is None:
                process.kill()
    assert not output
    assert "Traceback" not in errors
    left = read_each(psutil.wait_procs(started, 30)[1], psutil.Process.status)
    assert set(left.values()) <= {psutil.STATUS_ZOMBIE}
    assert not [folder for folder in folders if Path(folder).exists()]


def test_bad_addresses_are_refused_before_any_call(model, workspace):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(InputError, match="No Ray cluster answers"):
            workspace(cluster=address).ask("Why?")
        for bad in ("nonsense", f"ray://{address}", "127.0.0.1:99999"):
            with pytest.raises(InputError, match="HOST:PORT"):
                workspace(cluster=bad).ask("Why?")
    assert not model.requests


def test_without_ray_the_error_names_the_extra(monkeypatch, workspace):
    monkeypatch.setitem(sys.modules, "ray", None)
    for module in ("delm_rlm.cluster", "delm_rlm.cluster.kernels"):
        monkeypatch.delitem(sys.modules, module, raising=False)
    with pytest.raises(InputError, match="`ray` extra"):
        workspace(cluster="local")


def test_a_node_has_every_table(cluster, model, workspace):
    model.plan("Q", "answer(len(tables['a'].merge(tables['b'], on='id')))")
    assert workspace({"a": tickets(9), "b": tickets(4)}, cluster=cluster.address).ask("Q").value == 4
