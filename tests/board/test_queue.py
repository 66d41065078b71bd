import asyncio
import tempfile
import threading
from contextlib import closing, contextmanager
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from delm_rlm.core.board import runs
from delm_rlm.core.board.queue import Queue
from delm_rlm.core.board.store import Store
from delm_rlm.core.board.tasks import Questions, Task


@contextmanager
def begun():
    run = runs.StoredRun(
        "input",
        "location",
        "workspace",
        runs.Request("ask", [], None, {}, [], 0, False, []),
        runs.RunSettings("root", "sub"),
    )

    async def store_it(store):
        async with runs.begin(store, run, still_holds=None):
            pass

    with tempfile.TemporaryDirectory() as folder, closing(Store(Path(folder))) as store:
        asyncio.run(store_it(store))
        yield store, run


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.sets(st.integers(0, 7), max_size=2), min_size=1, max_size=8), st.data())
def test_any_graph_of_tasks_drains_in_order_with_none_held_twice(needs, data):
    tasks = [
        Task(str(n), Questions(), after=[str(other % len(needs)) for other in after])
        for n, after in enumerate(needs)
    ]
    with begun() as (store, run):
        queue, held, done = Queue(store, run), {}, set()
        queue.start(tasks)
        for step in range(200):
            if task := queue.claim(f"peer {step}"):
                assert task.name not in held.keys() | done
                assert set(task.after) <= done
                held[task.name] = task
            elif not held:
                break
            if held and (not task or data.draw(st.booleans())):
                task = held.pop(data.draw(st.sampled_from(sorted(held))))
                fate = data.draw(st.sampled_from(["done", "done", "failed"] + ["dies"] * (task.claims < 3)))
                if fate == "dies":
                    Queue(store, run, lease_seconds=-1).renew(task)
                    continue
                queue.end(task, fate, "why")
                done |= {task.name} if fate == "done" else set()
        assert not queue.is_open()
        assert {task.name for task in queue.tasks() if task.state == "done"} == done
        assert all(task.reason for task in queue.tasks() if task.state == "failed")


def test_an_expired_lease_passes_the_task_on_and_silences_its_old_holder():
    with begun() as (store, run):
        queue = Queue(store, run)
        queue.start([Task("a", Questions())])
        old = Queue(store, run, lease_seconds=-1).claim("slow")
        new = queue.claim("quick")
        queue.end(old, "failed")
        assert (new.name, queue.get("a").state, queue.claim("third")) == ("a", "running", None)


def test_peers_on_connections_of_their_own_never_share_a_task():
    claimed = []

    def work(folder, run, peer):
        with closing(Store(folder)) as store:
            queue = Queue(store, run)
            while task := queue.claim(peer):
                claimed.append(task.name)
                queue.end(task, "done")

    with begun() as (store, run):
        Queue(store, run).start([Task(str(n), Questions()) for n in range(300)])
        peers = [threading.Thread(target=work, args=(store.folder, run, str(n))) for n in range(6)]
        for peer in peers:
            peer.start()
        for peer in peers:
            peer.join()
    assert sorted(map(int, claimed)) == list(range(300))
