"""A DataFrame in; labels, counts and a typed answer out. Each row is paid for once.

DELM_RLM_MODEL=gpt-6.2-sol python examples/pipeline.py
"""

from pathlib import Path

import pandas as pd
from pydantic import BaseModel

import delm_rlm

TOPICS = {
    "billing": "charges, refunds, invoices and prices",
    "bug": "the product crashes or misbehaves",
    "other": "anything else",
}


class Peak(BaseModel):
    month: str
    tickets: int


tickets = pd.read_csv(Path(__file__).with_name("tickets.csv"), dtype={"id": str}, index_col="id")

with delm_rlm.Workspace(tickets) as workspace:
    tickets["topic"] = workspace.label("body", TOPICS)
    print(workspace.tally("body", TOPICS, by="region"))
    peak = workspace.ask("Which month had the most billing tickets, and how many?", output=Peak).value

print(f"{peak.month}: {peak.tickets} of {(tickets.topic == 'billing').sum()} billing tickets")
