"""The labelled file, on its way out and back."""

import pytest
from endpoint import Response
from scripted import LABELS, numbered, rows_of, topic

from delm_rlm import InputError


@pytest.fixture
def edit(model, workspace, tmp_path):
    """Writes the labelled file, and changes one row's label in it."""

    def edit(label="bug"):
        workspace().tally("body", LABELS, out=(out := tmp_path / "out.csv"))
        out.write_text(out.read_text().replace("release 2,other", f"release 2,{label}"))
        return out

    return edit


def test_an_older_file_cannot_silently_undo_a_correction(workspace, edit):
    ws, out = workspace(), edit()
    assert [ws.tally("body", LABELS, corrections=out).counts["bug"] for _ in range(2)] == [41, 41]
    out.write_text(out.read_text().replace("release 2,bug", "release 2,other"))
    with pytest.raises(InputError, match=r"Row 3 .* corrected to 'bug' since"):
        ws.tally("body", LABELS, corrections=out)


def test_a_fresh_run_does_not_cancel_corrections(workspace, edit):
    workspace().tally("body", LABELS, corrections=edit())
    assert [workspace(fresh=fresh).tally("body", LABELS).counts["bug"] for fresh in (True, False)] == [40, 41]


def test_out_never_writes_over_labels_that_were_changed(workspace, edit):
    out = edit("bgu")
    edited = out.read_text()
    for ws, labels in [(workspace(), LABELS), (workspace(fresh=True), ["a", *LABELS]), (workspace(), None)]:
        with pytest.raises(InputError, match="labels that you changed"):
            ws.tally("body", labels, out=out)
    assert out.read_text() == edited


def test_a_file_written_under_other_labels_is_no_correction(workspace, edit):
    ws, out, more = workspace(), edit("Other "), ["account", *LABELS]
    with pytest.raises(InputError, match="other labels"):
        ws.tally("body", more, corrections=out)
    assert ws.tally("body", more, out=out).counts["account"] == 0


def test_a_refused_row_can_be_filled_in(model, workspace, tmp_path):
    def refusing(request):
        rows = rows_of(request)
        return Response.content_filter() if "thanks for release 2" in rows else numbered(map(topic, rows))

    model.label = refusing
    ws, out = workspace(), tmp_path / "out.csv"
    assert ws.tally("body", LABELS, out=out).status == "unverified"
    out.write_text(out.read_text().replace("release 2,,", "release 2,other,"))
    result = ws.tally("body", LABELS, corrections=out)
    assert (result.status, result.counts["other"]) == ("verified", 40)


def test_a_fresh_run_does_not_write_over_corrections(model, workspace, tmp_path):
    out = tmp_path / "out.csv"
    workspace().tally("body", LABELS, out=out)
    out.write_text(out.read_text().replace("release 2,other", "release 2,bug"))
    for written_again in (None, out):
        workspace().tally("body", LABELS, corrections=out, out=written_again)
        before = out.read_text()
        for elsewhere in ({"fresh": True}, {"store": tmp_path / "another"}):
            with pytest.raises(InputError, match="Keep them with --corrections"):
                workspace(**elsewhere).tally("body", LABELS, out=out)
        assert out.read_text() == before
    assert workspace(fresh=True).tally("body", LABELS, corrections=out, out=out).counts["bug"] == 41
    assert out.read_text() == before


def test_labels_that_are_changed_while_a_run_is_at_work_are_not_written_over(model, workspace, tmp_path):
    workspace().tally("body", LABELS, out=(out := tmp_path / "out.csv"))
    edited, by_keyword = out.read_text().replace("release 2,other", "release 2,bug"), model.label
    model.label = lambda request: (out.write_text(edited), by_keyword(request))[1]
    with pytest.raises(InputError, match="Keep them with --corrections"):
        workspace(sub_model="other", concurrency=1).tally("body", LABELS, out=out)
    assert out.read_text() == edited
