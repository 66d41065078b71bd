"""Peers, the gate and the board. Nothing here imports a toolkit: `toolkit.py` says what one is."""
