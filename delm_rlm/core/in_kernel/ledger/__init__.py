"""Inside the kernel: the ledger, of what each statement does to the rows.

`watching` shows every operation's operands and result to the rules. A rule knows kinds of value, and no
method by name, so it holds however the code is written. The host's side is `core/gate/findings.py`.
"""
