import shutil
from contextlib import closing

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from scripted import LABELS, numbered, rows_of, tickets, topic
from typer.testing import CliRunner

from delm_rlm import InputError
from delm_rlm.cli import app
from delm_rlm.report import evidence

HOSTILE = "</script><script>window.ran=1</script><img src=x.png onerror=window.ran=1>"
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on PATH")
    with (
        sync_playwright() as driver,
        closing(driver.chromium.launch(executable_path=program, args=OFFLINE)) as it,
    ):
        yield it


def write(path):
    CliRunner().invoke(app, ["show", "--html", str(path)], catch_exceptions=False)


@pytest.fixture
def shown(browser, tmp_path):
    """Opens the latest run's page, in which nothing may run, fail, be fetched or name a folder."""
    path, page, requests, errors = tmp_path / "report.html", browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))

    def show():
        write(path)
        page.goto(path.as_uri())
        return page

    yield show
    assert (set(requests), errors) == ({path.as_uri()}, [])
    assert page.evaluate("window.ran") is None and page.locator("img").count() == 0
    assert str(tmp_path) not in path.read_text()
    page.close()


def listed(page):
    return [row.split("\t") for row in page.locator(".browser tbody tr").all_inner_texts()]


def test_a_count_opens_its_rows_with_doubts_and_corrections_marked(model, workspace, shown, tmp_path):
    table = tickets(12).replace({"EU": HOSTILE})
    table.loc[1, "body"], table.loc[2, "body"] = f"crash {HOSTILE}", ""
    table.to_csv(source := tmp_path / "in.csv", index=False)
    model.label = lambda request: numbered(
        topic(text) + "?" * ("screen 7" in text) for text in rows_of(request)
    )
    opened, out = workspace(source, sub_model="root"), tmp_path / "out.csv"
    opened.tally("body", LABELS, by="region", where="id > 0", out=out)
    fixed = pd.read_csv(out)
    fixed.loc[fixed.id == 5, "label"] = "bug"
    opened.tally("body", LABELS, by="region", where="id > 0", corrections=fixed)

    page = shown()
    page.click("button[data-label=bug][data-group='1']")
    assert listed(page) == [
        ["2", "US", "bug", f"crash {HOSTILE}"],
        ["6", "US", "bugcorrected by the user", "thanks for release 5"],
        ["8", "US", "bugdoubtful", "the app may crash on screen 7"],
        ["11", "US", "bug", "the app may crash on screen 10"],
    ]
    page.fill("[name=search]", "SCREEN")
    assert [row[0] for row in listed(page)] == ["8", "11"]
    for button in page.locator(".chart button").all():
        button.dispatch_event("click")
        assert len(listed(page)) == int(button.inner_text())


def test_an_answer_shows_its_chart_rejections_and_turns(model, workspace, shown, tickets_csv):
    counting = f"answer(label(rows.body, {LABELS!r}).value_counts() / len(rows))"
    model.plan("shares", f"print({HOSTILE!r}, {str(tickets_csv)!r})\nanswer(41)", counting)
    workspace().ask(f"What shares? {HOSTILE}")
    page = shown()
    assert page.inner_text("h1") == f"What shares? {HOSTILE}"
    assert page.locator(".chart").first.locator(".bar i").count() == 3
    page.click("button[data-label=billing]")
    assert page.inner_text("output") == "40 of 120 rows"
    assert page.locator(".lane .rejected").count() == 1
    assert "check rejected its answer" in page.inner_text("body")
    page.click("text=question 1, turn 2")
    assert HOSTILE in page.inner_text("details[open]:has-text('turn 2')")


def test_a_quote_is_highlighted_in_its_place(model, workspace, shown, tmp_path):
    (notes := tmp_path / "notes.txt").write_text(f"Terms\n{HOSTILE} Refunds take ten days. Ask us.\n")
    model.plan("refund", "answer('Ten days', cites=['Refunds take ten days.'])")
    workspace(notes).ask("How long does a refund take?")
    quote = shown().locator("section blockquote")
    assert quote.locator("mark").inner_text() == "Refunds take ten days."
    assert HOSTILE in quote.inner_text() and "notes.txt" in quote.inner_text()


def test_a_long_list_keeps_rare_rows_and_says_what_it_left_out(workspace, shown, monkeypatch):
    monkeypatch.setattr(evidence, "MOST_ROWS", 150)
    workspace(pd.DataFrame({"level": ["info"] * 299 + ["fatal"]})).tally(by="level")
    page = shown()
    assert "Left out of this list: 150 rows of 300" in page.inner_text("body")
    assert len(listed(page)) == 100
    page.click(".more")
    assert len(listed(page)) == 150
    page.click("tr:has-text('fatal') button")
    assert [row[:2] for row in listed(page)] == [["300", "fatal"]]


def test_the_page_never_replaces_the_input(workspace, tickets_csv):
    workspace().tally(by="region")
    with pytest.raises(InputError, match="must end in"):
        write(tickets_csv)
    assert len(pd.read_csv(tickets_csv)) == 120


def test_a_row_with_several_values_is_listed_once_and_found_under_each(model, workspace, shown):
    frame = pd.DataFrame({"text": ["refund", "crash"], "tags": [["pay", "ui"], ["ui"]]})
    workspace(frame).tally("text", LABELS, by="tags")
    page = shown()
    assert [row[1] for row in listed(page)] == ["pay, ui", "ui"]
    for group, texts in (("pay", ["refund"]), ("ui", ["refund", "crash"])):
        page.select_option(".browser [name=group]", label=group)
        assert [row[-1] for row in listed(page)] == texts
