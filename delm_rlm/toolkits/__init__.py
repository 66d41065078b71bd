"""Each toolkit owns one subject.

`toolkit.py` in its folder is what the core sees, and `kernel.py` what a cell does.
"""
