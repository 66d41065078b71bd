import shutil
from contextlib import closing

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from scripted import LABELS, numbered, rows_of, tickets, topic
from typer.testing import CliRunner

from delm_rlm import InputError
from delm_rlm.cli import app
from delm_rlm.report import row_lists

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


def write(path, *options):
    return CliRunner().invoke(app, ["show", "--html", str(path), *options], catch_exceptions=False).output


@pytest.fixture
def shown(browser, tmp_path):
    """Opens the latest run's page, in which nothing may run, fail, be fetched or name a folder."""
    path, page, requests, errors = tmp_path / "report.html", browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))

    def show(*options):
        show.told = write(path, *options)
        page.goto(path.as_uri())
        return page

    yield show
    assert (set(requests), errors) == ({path.as_uri()}, [])
    assert page.evaluate("window.ran") is None and page.locator("img").count() == 0
    assert str(tmp_path) not in path.read_text()
    page.close()


def listed(page, *titles, within="body"):
    """The open rows, in these columns. A label is followed by its tags."""
    read = """lines => lines.map(line => Object.fromEntries([...line.cells].map(cell => [
        cell.dataset.title, [...cell.childNodes].map(n => n.value ?? n.textContent).filter(Boolean).join(" ")
    ])))"""
    rows = page.locator(f"{within} .browser tbody tr").evaluate_all(read)
    return [[row[title] for title in titles] if len(titles) > 1 else row[titles[0]] for row in rows]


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
    assert listed(page, "row", "region", "label", "body") == [
        ["2", "US", "bug", f"crash {HOSTILE}"],
        ["6", "US", "bug by a person", "thanks for release 5"],
        ["8", "US", "bug doubtful", "the app may crash on screen 7"],
        ["11", "US", "bug", "the app may crash on screen 10"],
    ]
    page.fill("[name=search]", "SCREEN")
    assert listed(page, "row") == ["8", "11"]
    for button in page.locator(".chart button").all():
        button.dispatch_event("click")
        assert len(listed(page, "row")) == int(button.inner_text())


def test_an_answer_shows_its_chart_rejections_and_turns(model, workspace, shown, tickets_csv):
    counting = f"answer(label(rows.body, {LABELS!r}).value_counts() / len(rows))"
    model.plan("shares", f"print({HOSTILE!r}, {str(tickets_csv)!r})\nanswer(41)", counting)
    workspace().ask(f"What shares? {HOSTILE}")
    page = shown()
    assert page.inner_text("h1") == f"What shares? {HOSTILE}"
    assert page.locator(".chart").first.locator(".bar i").count() == 3
    page.locator("section tr:has-text('billing') button:text-is('0.333')").first.click()
    assert (page.inner_text("output"), set(listed(page, "label"))) == ("40 of 120 rows", {"billing"})
    assert "0.333 was worked out from these rows: 40 of 120." in page.inner_text(".how")
    assert page.locator(".lane .rejected").count() == 1
    assert "check rejected its answer" in page.text_content("footer")
    assert "answer(" not in page.inner_text("body")  # code and turns are folded away
    page.click("summary:text-is('Turns')")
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
    monkeypatch.setattr(row_lists, "MOST_ROWS", 150)
    workspace(pd.DataFrame({"level": ["info"] * 299 + ["fatal"]})).tally(by="level")
    page = shown()
    assert "Left out of this list: 150 rows of 300" in page.inner_text("body")
    assert len(listed(page, "row")) == 100
    page.click(".more")
    assert len(listed(page, "row")) == 150
    page.click("tr:has-text('fatal') button")
    assert listed(page, "row", "level") == [["300", "fatal"]]


def test_the_page_never_replaces_the_input(workspace, tickets_csv):
    workspace().tally(by="region")
    with pytest.raises(InputError, match="must end in"):
        write(tickets_csv)
    assert len(pd.read_csv(tickets_csv)) == 120


def test_a_row_with_several_values_is_listed_once_and_found_under_each(model, workspace, shown):
    frame = pd.DataFrame({"text": ["refund", "crash"], "tags": [["pay", "ui"], ["ui"]]})
    workspace(frame).tally("text", LABELS, by="tags")
    page = shown()
    assert listed(page, "tags") == ['["pay", "ui"]', '["ui"]']
    for group, texts in (("pay", ["refund"]), ("ui", ["refund", "crash"])):
        page.select_option(".browser [name=group]", label=group)
        assert listed(page, "text") == texts


def test_own_columns_are_searched_and_shown_only_while_the_input_is_the_runs(workspace, shown, tmp_path):
    lines = ["id,name,paid", "007,Zoë Müller,17.10", "008,Straße Ødegård,2.00"]
    (source := tmp_path / "in.csv").write_text("\n".join(lines))
    workspace(source).tally(by="paid")
    source.write_text("\n".join([*lines, "009,Late,1.00"]))
    page = shown()
    assert "columns id, name, paid" in shown.told
    assert listed(page, "id", "paid") == [["007", "17.10"], ["008", "2.00"]]
    for words, ids in [("MULLER zoe", ["007"]), ("odegard 008 strasse", ["008"]), ("zoe 008", [])]:
        page.fill("[name=search]", words)
        assert listed(page, "id") == ids

    write(fewer := tmp_path / "fewer.html", "--column", "ID")
    assert "007" in fewer.read_text() and "Müller" not in fewer.read_text()
    source.write_text("\n".join(lines).replace("Zoë", "Chloë"))
    assert "the input has changed" in write(fewer) and "Müller" not in fewer.read_text()


def test_a_changed_label_outlasts_a_reload_and_is_saved_as_corrections(model, workspace, shown, tmp_path):
    opened = workspace(pd.DataFrame({"body": ['=1+1, "é"', "refund", '=1+1, "é"']}))
    run = opened.tally("body", LABELS).run
    page = shown()
    page.select_option("[aria-label='Label of row 1']", "bug")
    page.reload()
    assert listed(page, "label") == ["bug changed from other", "billing", "bug changed from other"]
    assert "2 rows changed, not yet saved" in page.inner_text("#corrections")
    with page.expect_download() as download:
        page.click("text=Save corrections.csv")
    download.value.save_as(saved := tmp_path / download.value.suggested_filename)
    assert f"delm-rlm check {run} --corrections corrections.csv" in page.inner_text("#corrections")
    assert saved.read_bytes().startswith(b"\xef\xbb\xbfrow_id,label,text\r\n")
    assert pd.read_csv(saved).text.tolist() == ['\'=1+1, "é"'] * 2
    CliRunner().invoke(app, ["check", run, "--corrections", str(saved)], catch_exceptions=False)
    assert opened.tally("body", LABELS).counts == {"billing": 1, "bug": 2, "other": 0}


def test_many_labels_on_a_phone_with_the_keyboard_and_back(model, workspace, shown):
    workspace().tally(
        "body", [*LABELS, *(f"spare {n}" for n in range(12))], by="created:month", where="region == 'EU'"
    )
    page = shown()
    page.set_viewport_size({"width": 390, "height": 800})
    assert "Why those rows: they are the 30 with region EU." in page.inner_text(".trust")
    (count := page.locator("button[data-label=bug][data-group='0']")).focus()
    page.keyboard.press("Enter")
    assert page.evaluate("document.activeElement.textContent") == f"{count.inner_text()} of 30 rows"
    text = page.locator("td.long").first.bounding_box()
    assert 0 <= text["x"] < text["x"] + text["width"] <= 390 and 0 < text["y"] < 800
    assert page.evaluate("document.documentElement.scrollWidth") <= 390

    page.select_option("[name=group]", "")
    page.go_back()
    assert (page.input_value("[name=group]"), listed(page, "id")) == ("0", ["40", "100"])
    page.go_back()
    assert (page.input_value("[name=label]"), len(listed(page, "id"))) == ("", 30)
    assert count.evaluate("button => button === document.activeElement")


def test_each_number_of_an_answer_opens_its_own_rows_or_says_that_it_cannot(model, workspace, shown):
    model.label = lambda request: numbered(topic(t) + "?" * t.endswith("order 0") for t in rows_of(request))
    billing = f"billing = label(rows.body, {LABELS!r}) == 'billing'\n"
    plans = {
        "Which month": "answer(rows.created[billing].dt.strftime('%Y-%m').value_counts().idxmax())",
        "By region": "g = billing.groupby(rows.region)\n"
        "answer(pd.DataFrame({'billing': g.sum(), 'share': g.sum() / g.size()}))",
        "How long": "answer(sum(len(text) for text in rows.body[billing].tolist()) * 1000)",
    }
    for words, code in plans.items():
        model.plan(words, billing + code)
    workspace(tickets(17)).ask_many(list(plans))
    page = shown()
    assert page.locator("nav a").all_inner_texts() == list(plans)

    assert page.inner_text("#question-1 .value") == "2026-01 2 rows"
    trust = page.inner_text("#question-1 .trust")
    assert "chose the labels" in trust and page.locator("#question-1 mark:has-text('Close call')").count()
    page.click("#question-1 .value button")
    assert listed(page, "id", within="#question-1") == ["0", "15"]
    page.click("#question-1 .figures summary")
    page.click("#question-1 .figures tr:has-text('2026-04') button")
    assert listed(page, "id", "label", within="#question-1") == [["3", "billing"]]

    table = page.locator("#question-2 .sheet")
    assert table.locator("button").all_inner_texts() == ["2", "0.400", "4", "0.333"]
    assert "2\n1 to 2" in table.inner_text() and "2 rows in this table" in page.inner_text("#question-2")
    table.locator("text=0.400").click()
    assert listed(page, "id", within="#question-2") == ["0", "12"]
    assert "The rows behind 128,000 could not be traced" in page.inner_text("#question-3")


def test_a_tally_shows_doubts_moved_rows_and_counts_corrected_by_a_check(model, workspace, shown):
    opened = workspace()
    opened.tally("body", LABELS)
    model.label = lambda request: numbered(
        "bug?" if text.endswith("release 2") else topic(text) for text in rows_of(request)
    )
    opened.tally("body", LABELS, instruction="A release is a bug.")
    page = shown()
    assert "40 to 41" in page.inner_text(".chart tr:has-text('bug')")
    assert page.locator("mark:has-text('Close call: bug has the most')").is_visible()
    page.select_option("[name=was]", label="was other")
    assert listed(page, "id", "label") == [["2", "bug doubtful was other"]]

    sample = opened.sample(rows=40)
    estimate = opened.check(sample.assign(label=sample.text.map(topic)))["counts"]["bug"]
    assert "{estimate} ({low} to {high})".format(**estimate) in shown().inner_text(".chart")
    assert "A person labelled 40 rows, drawn at random" in page.inner_text(".trust")

    model.plan("bugs", f"answer(int((label(rows.body, {LABELS!r}, 'A release is a bug.') == 'bug').sum()))")
    opened.ask("How many bugs?")
    assert "checked: {estimate} ({low} to {high})".format(**estimate) in shown().inner_text(".value")


def test_a_number_at_the_edge_of_a_table_is_whole_or_hidden(workspace, shown):
    workspace(pd.DataFrame({f"figure {n}": [123456.78] for n in range(30)})).tally()
    page = shown()
    for width in (900, 930, 960):
        page.set_viewport_size({"width": width, "height": 700})
        page.locator(".browser .scroll").scroll_into_view_if_needed()
        page.wait_for_function("""() => {
            const box = document.querySelector(".browser tbody tr").getBoundingClientRect();
            const edge = document.querySelector(".browser .scroll").getBoundingClientRect().right;
            const cell = document.elementFromPoint(edge - 3, box.top + 5).closest("td");
            return !cell || cell.getBoundingClientRect().right <= edge + 1;
        }""")
