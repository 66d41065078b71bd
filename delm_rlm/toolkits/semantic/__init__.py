"""Having a model judge rows.

A call goes from `kernel.py` to `toolkit.py`, or from a tally, to `labelling.py`. That takes what is stored
from `judgements.py`, and gives the rest to one of the `labellers`. One of the `operators` words the prompt
and reads the reply.
"""
