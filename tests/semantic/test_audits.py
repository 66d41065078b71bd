"""An audit speaks only for the rows that it was drawn from."""

import pandas as pd
import pytest
from scripted import LABELS, tickets

from delm_rlm.report import wording


@pytest.fixture
def grown(model, workspace, tmp_path):
    """600 audited rows, and 40 on a new topic that came later."""
    tickets(600).to_csv(path := tmp_path / "growing.csv", index=False)
    workspace(path).tally("body", LABELS)
    new = pd.DataFrame({"id": range(600, 640), "body": [f"where is parcel {n}" for n in range(40)]})
    pd.concat([tickets(600), new]).to_csv(path, index=False)
    return workspace(path)


def test_later_rows_are_outside_it(grown):
    answer = grown.tally("body", LABELS).answer
    (audit,) = answer.audits
    assert (audit["sampled"], audit["rows"], audit["other_rows"], audit["margin"]) == (50, 600, 40, 31)
    assert wording.grounds(answer)[-1].endswith("It says nothing of the other 40.")
    for where in ("id >= 600", "id < 13", "id < 0"):
        assert grown.tally("body", LABELS, where=where).answer.audits == []


def test_a_part_of_its_rows_has_the_part_of_its_sample(model, grown):
    (audit,) = grown.tally("body", LABELS, where="id < 300").answer.audits
    inside = sum(int(text.split()[-1]) < 300 for text in model.rows_sent("root"))
    assert (audit["sampled"], audit["rows"]) == (inside, 300) and 0 < inside < 50


def test_enough_later_rows_get_one_of_their_own(model, workspace):
    workspace(tickets(300)).tally("body", LABELS)
    audits = workspace(tickets(520)).tally("body", LABELS).answer.audits
    assert [(audit["sampled"], audit["rows"]) for audit in audits] == [(50, 300), (50, 220)]
    assert model.rows_sent("root").total() == 100


def test_under_a_tolerance_it_gives_a_share_and_no_count(model, workspace):
    answer = workspace(tickets(5000), tolerance=0.05).tally("body", LABELS).answer
    assert [audit["margin"] for audit in answer.audits] == [None]
    assert wording.grounds(answer)[-1].endswith("up to 5% of the labelled sample.")
