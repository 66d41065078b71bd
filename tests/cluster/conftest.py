import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest

# On the nodes' path. It takes away what the file `hidden` names: a module, or the jail.
HIDER = """
import pathlib, sys

class Hider:
    def find_spec(self, name, *_):
        if name == HIDDEN.read_text():
            raise ModuleNotFoundError(f"No module named {name!r}")

HIDDEN = pathlib.Path(__file__).with_name("hidden")
if "delm_sandbox" not in " ".join(sys.orig_argv):
    sys.meta_path.insert(0, Hider())
elif HIDDEN.read_text() == "jail":
    import landlock
    landlock.Ruleset = None
"""
# A head that takes no kernels, and one more node for each line of input.
NODES = """
import sys
from ray.cluster_utils import Cluster

cluster, plain = Cluster(enable_token_auth=True), {"num_gpus": 0, "resources": {"TPU": 0}}
cluster.add_node(num_cpus=0, include_dashboard=False, **plain)
print(cluster.address, flush=True)
for _ in sys.stdin:
    node = cluster.add_node(num_cpus=1, wait=False, **plain)
    print(node.node_id, node.all_processes["raylet"][0].process.pid, flush=True)
"""


def kill_tree(process):
    with suppress(psutil.NoSuchProcess):
        for each in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                each.kill()


class Cluster:
    def __init__(self, process, folder, environment):
        self.process, self.folder, self.environment = process, folder, environment
        self.address, self.hidden = process.stdout.readline().strip(), folder / "hidden"
        self.nodes = {}

    def add_node(self):
        print(file=self.process.stdin, flush=True)
        node, raylet = self.process.stdout.readline().split()
        self.nodes[node] = psutil.Process(int(raylet))

    def kill(self, node):
        kill_tree(self.nodes.pop(node))


@pytest.fixture(scope="module")
def running_cluster():
    from delm_rlm.cluster.connection import local_environment

    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        (home / "sitecustomize.py").write_text(HIDER)
        (home / "hidden").write_text("")
        env = local_environment(home)
        path = os.pathsep.join(filter(None, [str(home), env.get("PYTHONPATH")]))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        process = stack.enter_context(
            psutil.Popen([sys.executable, "-c", NODES], env=env | {"PYTHONPATH": path}, cwd=home, **pipes)
        )
        stack.callback(kill_tree, process)
        yield Cluster(process, home, env)


@pytest.fixture
def cluster(running_cluster, monkeypatch):
    """Two nodes and a head, on loopback, whose token is in the environment."""
    while len(running_cluster.nodes) < 2:
        running_cluster.add_node()
    for name, value in running_cluster.environment.items():
        if name.startswith("RAY_"):
            monkeypatch.setenv(name, value)
    return running_cluster
