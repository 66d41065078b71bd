import asyncio
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pyarrow as pa
import pytest
from delm_sandbox import SandboxError, SharedTable, sandbox

HOST = """
import asyncio, sys
from delm_sandbox import Sandbox

async def ready(name, message):
    print(flush=True)
    return message

async def main():
    kernel = await sandbox.kernel(ready)
    await kernel.run("from delm_sandbox import guest, Message; open('file', 'w')", trusted=True)
    running = asyncio.create_task(kernel.run("guest.call('', Message()); sum(range(10**12))"))
    await asyncio.to_thread(sys.stdin.readline)

sandbox = Sandbox([])
asyncio.run(main())
"""
linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's interfaces")


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def eventually(condition):
    for _ in range(2000):
        if condition():
            return True
        time.sleep(0.01)
    return False


@pytest.fixture
def store(tmp_path, monkeypatch):
    (tmp_path / "store.py").write_text(
        "def keep(data, table):\n    global kept, rows, frame\n"
        "    kept, rows, frame = data, table, table and table.to_pandas()\n"
        "def fail(data, table):\n    raise KeyError(data)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.parametrize("ending", [None, signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_the_host(ending, tmp_path):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(
        [sys.executable, "-c", HOST], env={**os.environ, "TMPDIR": str(tmp_path)}, **pipes
    ) as host:
        host.stdout.readline()
        processes = psutil.Process(host.pid).children(recursive=True)
        assert len(processes) == 2 and list(tmp_path.rglob("file"))
        if ending:
            host.send_signal(ending)
        errors = host.communicate()[1]
    assert eventually(lambda: all(map(gone, processes)))
    assert not list(tmp_path.iterdir())
    assert ending == signal.SIGINT or not errors


@linux
def test_kernels_go_with_a_killed_template(make_rig):
    rig = make_rig()
    kernel = rig.kernel()
    process = psutil.Process(kernel.pid)
    os.kill(rig.sandbox.pid, signal.SIGKILL)
    assert eventually(lambda: gone(process))
    assert rig.run(kernel, "1").lost
    with pytest.raises(SandboxError, match="ended before it replied"):
        rig.kernel()


def test_cancelling_leaves_nothing_behind(make_rig, tmp_path, monkeypatch):
    folder = tmp_path / ("deep" * 30 if sys.platform == "linux" else "")
    folder.mkdir(exist_ok=True)
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    with ThreadPoolExecutor() as thread:  # the thread that made the sandbox is gone before it is used
        rig = thread.submit(make_rig).result()
    rig.once("1")
    descriptors = psutil.Process().num_fds()
    called, stopped = asyncio.Event(), []

    async def hang(name, message):
        called.set()
        try:
            await asyncio.Future()
        finally:
            stopped.append(name)

    async def use():
        kernel = await rig.sandbox.kernel(hang)
        try:
            await kernel.run(
                "from delm_sandbox import guest, Message; guest.call('a', Message())", trusted=True
            )
        finally:
            await kernel.close()

    async def cancel_at_every_stage():
        for turns in range(25):
            task = asyncio.create_task(use())
            for turn in range(turns):
                await asyncio.sleep(0.002 if turn > 10 else 0)
            task.cancel()
            await asyncio.wait([task])
        called.clear()
        stopped.clear()
        task = asyncio.create_task(use())
        await called.wait()
        task.cancel()
        await asyncio.wait([task])
        assert stopped == ["a"]
        assert len(asyncio.all_tasks()) == 1

    rig.wait(cancel_at_every_stage())
    rig.once("1")
    assert not psutil.Process(rig.sandbox.pid).children()
    assert not list(folder.glob("*/*"))
    assert eventually(lambda: psutil.Process().num_fds() <= descriptors)
    rig.close()
    assert not list(folder.iterdir())
    with pytest.raises(SandboxError, match="closed"):
        rig.kernel()


@pytest.mark.parametrize("cold", [False, True])
def test_kernels_see_what_was_prepared_before_them(make_rig, store, monkeypatch, cold):
    monkeypatch.setattr(sandbox, "COLD_STARTS", cold)
    rig = make_rig()
    shared = SharedTable(pa.table({"n": range(100_000)}))
    rig.wait(rig.sandbox.prepare("store:keep", "first", shared))
    shared.close()
    assert shared.table.num_rows == 100_000
    first = rig.kernel()
    with pytest.raises(SandboxError, match="KeyError: 'why'"):
        rig.wait(rig.sandbox.prepare("store:fail", "why"))
    rig.wait(rig.sandbox.prepare("store:keep", "second"))
    assert rig.once("import store; store.kept, store.rows").output == "('second', None)\n"
    code = (
        "import store; store.kept, len(store.rows.to_pandas()), len(store.rows.group_by('n').aggregate([]))"
    )
    assert rig.run(first, code).output == "('first', 100000, 100000)\n"
    assert rig.run(first, f"open({__file__!r})").error.startswith("PermissionError")


def test_a_shared_table_cannot_be_changed():
    shared = SharedTable(pa.table({"n": [1]}))
    with pytest.raises(OSError):
        os.pwrite(shared.fileno(), b"x", 0)
    assert not shared.table["n"].chunk(0).buffers()[1].is_mutable
    shared.close()


@linux
@pytest.mark.parametrize("unsafe", [False, True])
def test_only_a_kernel_without_a_jail_can_reopen_the_table_to_write(make_rig, store, unsafe):
    rig, shared = make_rig(unsafe=unsafe), SharedTable(pa.table({"n": [1]}))
    rig.wait(rig.sandbox.prepare("store:keep", None, shared))
    kernel, file = rig.kernel(), os.fstat(shared.fileno())
    assert file.st_nlink == 0
    held = Path(f"/proc/{kernel.pid}/fd").iterdir()
    descriptor = next(path.name for path in held if os.path.samestat(path.stat(), file))
    assert rig.run(kernel, f"import os; os.ftruncate({descriptor}, 0)").error.startswith("OSError")
    error = rig.run(kernel, f"os.open('/proc/self/fd/{descriptor}', os.O_RDWR)").error
    assert error is None if unsafe else error.startswith("PermissionError")
    shared.close()


def test_kernels_share_no_variables_or_random_numbers(rig):
    code = "import random, numpy; random.random(), numpy.random.rand(), hash('a')"
    first, second = (rig.once(code).output.split() for _ in range(2))
    assert [a == b for a, b in zip(first, second, strict=True)] == [False, False, True]
    assert rig.once("numpy").error == "NameError: name 'numpy' is not defined"


def test_a_failed_preload_is_named(make_rig):
    with pytest.raises(SandboxError, match="No module named 'no_such_module'"):
        make_rig("no_such_module").kernel()


@linux
def test_other_processors_are_refused_and_arm64_has_a_filter():
    from delm_sandbox.jail import seccomp

    assert seccomp.program("aarch64", 1) != seccomp.program("x86_64", 1)
    with pytest.raises(SandboxError, match="riscv64"):
        seccomp.program("riscv64", 1)


def test_the_import_is_light():
    code = "import sys, delm_sandbox; print({'ipykernel', 'pandas', 'pyarrow', 'zmq'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
