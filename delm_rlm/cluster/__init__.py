"""Kernels on the nodes of a Ray cluster. Peers, the store, the keys and the budget stay here.

kernels.py (this process) ⇄ driver.py (a child, which alone uses Ray) ⇄ node.py (in an actor on each node)
"""

from importlib.util import find_spec

from delm_rlm.errors import MissingExtra

if find_spec("ray") is None:
    raise MissingExtra("ray", "--cluster")
