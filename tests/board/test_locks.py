import fcntl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from delm_rlm.locks import try_lock


def test_a_lock_excludes_its_own_process_and_any_thread_may_release_it(tmp_path):
    with ThreadPoolExecutor(1) as thread:
        held = thread.submit(try_lock, tmp_path / "a").result()
        assert held and not thread.submit(try_lock, tmp_path / "a").result()
    assert not try_lock(tmp_path / "a") and try_lock(tmp_path / "b")
    held.close()
    assert try_lock(tmp_path / "a")


def test_a_lock_goes_with_a_killed_process(tmp_path):
    script = "import sys; from delm_rlm.locks import *; held = try_lock(Path(sys.argv[1])); print(); input()"
    command = [sys.executable, "-uc", script, tmp_path / "a"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        assert not try_lock(tmp_path / "a")
        holder.kill()
    assert try_lock(tmp_path / "a")


def test_it_and_the_flock_of_release_0_1_exclude_each_other(tmp_path):
    with (tmp_path / "a").open("w") as old:
        fcntl.flock(old, fcntl.LOCK_EX)
        assert not try_lock(tmp_path / "a")
    with try_lock(tmp_path / "a"), (tmp_path / "a").open("w") as old, pytest.raises(BlockingIOError):
        fcntl.flock(old, fcntl.LOCK_EX | fcntl.LOCK_NB)
