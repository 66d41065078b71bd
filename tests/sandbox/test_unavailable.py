"""Machines that lack part of what the sandbox needs. Each is imitated in a process of its own."""

import re
import subprocess
import sys

import pytest
from delm_sandbox.jail import macos

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the imitations use Linux's interfaces")

# A filter that hides Landlock from the host and its children, as an old kernel or gVisor would.
NO_LANDLOCK = """
import ctypes, errno, struct
from delm_sandbox.jail import linux, seccomp as s
steps = [s._step(s._LOAD, 0), s._step(s._JUMP_IF_EQUAL, 444, skip=1)]
steps += [s._step(s._RETURN, s._ERRNO | errno.ENOSYS), s._step(s._RETURN, s._ALLOW)]
code = ctypes.create_string_buffer(b"".join(steps))
linux._libc("prctl", 38, 1, 0, 0, 0)
linux._libc("prctl", 22, 2, struct.pack("HP", 4, ctypes.addressof(code)), 0, 0)
"""
# Only the sandbox is told the system's name: other libraries would look for the rest of Windows.
WINDOWS = """
import sys, types
sys.modules.update(fcntl=None, resource=None, termios=None)
import delm_sandbox
delm_sandbox.sandbox.sys = types.SimpleNamespace(platform="win32")
"""
COMMAND = "from delm_rlm.cli import main; main()"


def python(script, *arguments):
    return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)


@pytest.mark.parametrize("cold", [False, True])
def test_without_landlock_every_request_gets_the_reason_and_only_unsafe_runs(cold):
    script = f"""
import asyncio
from delm_sandbox import Sandbox, SandboxUnavailable, sandbox
sandbox.COLD_STARTS = {cold}

async def main():
    safe, unsafe = Sandbox([]), Sandbox([], unsafe=True)
    # A request too long for the socket's buffer is still being sent when the refusal is ready.
    long = safe.prepare("builtins:print", "x" * 2**23)
    for use in (safe.prepare("builtins:print"), long, safe.kernel(None)):
        try:
            await use
        except SandboxUnavailable as error:
            print(error)
    print((await (await unsafe.kernel(None)).run("6 * 7")).output)
asyncio.run(main())
"""
    done = python(NO_LANDLOCK + script)
    lines = [line.split(" (")[0] for line in done.stdout.strip().splitlines()]
    assert lines == ["Landlock is not available"] * 3 + ["42"], done.stderr


@pytest.mark.parametrize(
    ("machine", "advice"), [(NO_LANDLOCK, "--unsafe-no-jail"), (WINDOWS, "WSL2")], ids=["linux", "windows"]
)
def test_ask_gives_advice_and_pays_nothing(machine, advice, model, tickets_csv):
    done = python(machine + COMMAND, "ask", tickets_csv, "-q", "How many?")
    assert done.returncode == 2 and advice in done.stderr and "Traceback" not in done.stderr
    assert not model.endpoint.requests


@pytest.mark.parametrize("command", [["--help"], ["runs"], ["eval", "--help"]])
def test_commands_that_need_no_kernel_need_no_unix_modules(command):
    done = python(f"{WINDOWS}import delm_rlm.engine, delm_rlm.evals.ledger; {COMMAND}", *command)
    assert done.returncode == 0, done.stderr


def test_a_table_is_shared_without_memfd_and_a_full_disk_is_named(model, tickets_csv):
    model.plan("many", "answer(len(rows))")
    script = """
import os, resource, sys
del os.memfd_create
import delm_rlm
with delm_rlm.Workspace(sys.argv[1]) as workspace:
    print(workspace.ask("How many?").value > 0)
resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))
try:
    delm_rlm.Workspace(["a long row " * 100] * 2000).ask("How many?")
except delm_rlm.InputError as error:
    print(error)
"""
    done = python(script, tickets_csv)
    assert re.match("True\n.*TMPDIR", done.stdout), done.stderr


def test_a_cold_start_that_cannot_load_a_library_is_refused_at_the_first_request(
    make_rig, tmp_path, monkeypatch
):
    from delm_sandbox import SandboxUnavailable, sandbox

    (tmp_path / "libfar.dylib").touch()
    (tmp_path / "linked.py").write_text(f"open({str(tmp_path / 'libfar.dylib')!r}).close()")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sandbox, "COLD_STARTS", True)
    rig = make_rig("linked")
    with pytest.raises(SandboxUnavailable, match=r"libfar\.dylib"):
        rig.wait(rig.sandbox.prepare("builtins:print"))


@pytest.fixture
def wrap(monkeypatch, tmp_path):
    monkeypatch.setattr(macos, "_PROGRAM", sys.executable)
    return lambda *readable: macos.wrap(["python"], readable, tmp_path)


def test_paths_stay_out_of_the_macos_profile(wrap):
    command = wrap('/a") (allow default')
    assert "allow default" not in command[2] and '-DREAD0=/a") (allow default' in command
    given = {part[2:].split("=")[0] for part in command[3:-1]}
    assert set(re.findall(r'\(param "(\w+)"\)', command[2])) == given


@pytest.mark.parametrize(
    ("path", "is_open"),
    [
        ("/opt/homebrew/Cellar/openssl@3/3.4.0/lib/libssl.3.dylib", True),
        ("/opt/homebrew/opt/gettext/lib/libintl.8.dylib", True),
        ("/usr/local/Cellar/xz/5.6.3/lib/liblzma.5.dylib", True),
        ("/usr/local/opt/readline/lib/libreadline.8.dylib", True),
        ("/opt/local/lib/libz.1.dylib", True),
        ("/opt/homebrew/etc/my.cnf", False),
        ("/opt/homebrew/var/lib/a.dylib", False),
        ("/opt/homebrew/Cellar/tomcat/11.0/libexec/conf/tomcat-users.xml", False),
        ("/usr/local/lib/node_modules/app/.env", False),
        ("/Users/me/opt/homebrew/lib/a.dylib", False),
    ],
)
def test_the_macos_profile_opens_only_the_libraries_of_package_managers(wrap, path, is_open):
    profile = wrap()[2]
    (pattern,) = re.findall(r'\(regex #"(.*?)"\)', profile)
    assert bool(re.search(pattern, path)) == is_open
    assert not re.search(r'\(subpath "/(opt|usr)', profile)
