"""`tally`, `label` and `extract`.

They run no model's code, so they call the toolkits directly, with no kernel.
"""
