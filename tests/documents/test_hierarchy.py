import asyncio
import re

import pytest
from endpoint import Response
from scripted import cell

from delm_rlm import asking, inputs
from delm_rlm.engine import Engine
from delm_rlm.llm import Client, count_tokens
from delm_rlm.settings import Settings

QUESTION = "What did the bridge cost?"
EARLY = "The March estimate for the bridge came to 4,100,000 euros before any tender."
LATE = "The June audit corrects the bridge cost, which was in fact 4,730,250 euros in all."
CITE_LATE = 'answer("4,730,250 euros", cites=["in fact 4,730,250 euros"])'


def filler(count, topic="harbour"):
    sentence = f"The {topic} committee met again and went through its usual business at length. "
    return [
        f"Minute {n} of the {topic} board opens. {sentence * 6}That closes minute {n}." for n in range(count)
    ]


@pytest.fixture
def reports(folder):
    return folder(a_march=[EARLY, *filler(3)], b_june=[*filler(2, "roads"), LATE])


def after_outline(model, *cells, question="bridge cost"):
    """The peer asks for an outline, and runs these cells once it has one."""

    def turn(code):
        return lambda request: cell(code if "- OUTLINE" in request.text else "summarise()")

    model.plan(question, *map(turn, cells))


def test_of_two_documents_that_disagree_the_later_figure_is_recovered(model, reader, workspace, reports):
    cite = 'answer("4,730,250 euros", cites=["u2.3"])'
    after_outline(model, 'print(unfold("u2"))', 'print(deep_unfold("u2.3"))', cite)
    answer = workspace(reports).ask(QUESTION)

    _, outline, summary, raw = (request.last for request in model.of("turn"))
    assert "a_march.md, line 1-7): The March estimate" in outline
    assert "u2.3 The June audit corrects the bridge" in summary
    assert "4,730,250" not in outline.partition("# Shared context")[2] + summary
    assert f"That closes minute 1.\n\n<<<{LATE}>>>" in raw
    assert (answer.status, answer.value) == ("supported", "4,730,250 euros")
    assert [(q.text, q.where.rpartition("/")[2]) for q in answer.quotes] == [(LATE, "b_june.md, line 5")]
    assert f"<<<{LATE}>>>" in model.of("review")[-1].last


def test_an_invented_figure_or_quote_never_reaches_a_peer(model, reader, workspace, reports):
    honest_summary, honest_gist = reader.summary, reader.gist
    lies = [
        "The bridge cost 9,999,111 euros || The June audit corrects the … 4,730,250 euros in all.",
        "The mayor resigned || The mayor resigned on the … day after the audit",
        "The order was reversed || 4,730,250 euros in all … The June audit corrects the",
    ]
    reader.summary = lambda request: "\n".join([honest_summary(request), *lies])
    reader.gist = lambda r: honest_gist(r) if "Rejected gist" in r.last else "It cost 8,888,222 euros."
    after_outline(model, 'print(unfold("u1"), unfold("u2"), [shared[n] for n in shared])', CITE_LATE)

    assert workspace(reports).ask(QUESTION).status == "supported"
    assert "u2.3 The June audit" in reader.seen_by_peers()
    assert not re.search("9,999,111|8,888,222|mayor|reversed|unsummarised]", reader.seen_by_peers())
    assert any("the number 9999111 is not" in request.last for request in reader.summaries())


def test_a_failed_claim_is_rewritten(model, reader, workspace, folder):
    reader.summary = lambda request: (
        "It cost 4,730,250 euros || The June audit “corrects”  the … 4,730,250 euros in all"
        if "Fault:" in request.last
        else "It cost 4,730,250 euros || The July audit corrects the … 4,730,250 euros in all"
    )
    after_outline(model, 'answer("4,730,250 euros", cites=["u1.1"])')
    assert workspace(folder(june=[LATE])).ask(QUESTION).quotes[0].text == LATE.rstrip(".")


def test_a_fact_in_a_span_that_the_first_summary_skipped_is_found(model, reader, workspace, folder):
    thorough = reader.summary
    reader.summary = lambda r: thorough(r) if "skipped" in r.last else reader.claim(reader.paragraphs(r)[0])
    after_outline(model, 'print(unfold("u1"))', 'answer("4,730,250 euros", cites=["u1.6"])')

    answer = workspace(folder(minutes=[*filler(5), LATE, *filler(3, "roads")])).ask(QUESTION)
    assert answer.quotes[0].text == LATE
    first, second = reader.summaries()
    assert "Minute 0 of the harbour" in first.last and "Minute 0 of the harbour" not in second.last


def test_unfolded_text_stays_out_of_the_shared_context(model, reader, workspace, folder):
    look = 'print(unfold("u1"), deep_unfold("u1.9"))'
    delegate = 'add_task("check", brief="Confirm the audited figure.")'
    after_outline(model, look, delegate)
    model.plan("check: done", CITE_LATE)
    model.plan("Confirm the audited", "print(list(shared))", CITE_LATE)
    documents = folder(minutes=[*filler(8), LATE, *(f"Appendix line {n} is blank." for n in range(60))])

    assert workspace(documents).ask(QUESTION).status == "supported"
    assert LATE in reader.seen_by_peers()
    other = next(r.text for r in model.of("turn") if "Confirm the audited" in r.messages[1]["content"])
    assert "- OUTLINE" in other and "June audit" not in other


def test_a_second_question_makes_no_summary_and_gets_its_own_gists(model, reader, workspace, reports):
    reader.gist = lambda request: "On costs." if QUESTION in request.last else "On audits."
    after_outline(model, CITE_LATE)
    after_outline(model, 'answer("June", cites=["u2.3"])', question="audit held")
    workspace(reports).ask(QUESTION)
    assert len(reader.summaries()) == 2
    model.requests.clear()

    assert workspace(reports).ask("When was the audit held?").value == "June"
    assert not reader.summaries()
    assert "On audits." in reader.seen_by_peers() and "On costs." not in reader.seen_by_peers()


def test_a_changed_folder_pays_only_for_what_changed(model, reader, workspace, folder, reports):
    after_outline(model, CITE_LATE)
    workspace(reports).ask(QUESTION)
    model.requests.clear()

    assert workspace(folder(a_first=filler(1, "parks"))).ask(QUESTION).status == "supported"
    assert ["parks" in request.last for request in reader.summaries()] == [True]


def test_questions_asked_together_share_their_summaries(model, reader, workspace, reports):
    after_outline(model, CITE_LATE)
    answers = workspace(reports).ask_many([f"What did the bridge cost, asks reader {n}?" for n in range(6)])
    assert [answer.status for answer in answers] == ["supported"] * 6
    assert len(reader.summaries()) == 2


@pytest.mark.parametrize("fault", ["summary", "review"])
def test_a_unit_that_never_passes_is_listed_and_can_be_unfolded(model, reader, workspace, reports, fault):
    honest = reader.summary
    if fault == "summary":
        reader.summary = lambda r: Response.content_filter() if "June" in r.last else honest(r)
    else:
        model.review = lambda r: "REJECT: drift" if "Gist: Minute 0 of the roads" in r.last else "ACCEPT"
    after_outline(model, 'print(unfold("u2"))', CITE_LATE)

    assert workspace(reports).ask(QUESTION).status == "supported"
    _, outline, unfolded = (request.last for request in model.of("turn"))
    assert "b_june.md, line 1-5): [unsummarised]" in outline
    assert (LATE if fault == "summary" else "u2.3 The June audit") in unfolded


def test_gists_that_outgrow_the_view_are_grouped(model, reader, workspace, folder):
    honest = reader.summary
    reader.summary = lambda request: "NONE" if "sealed" in request.last else honest(request)
    reader.gist = lambda request: "The committee went through its usual business. " * 7
    documents = {f"d{n:02}": filler(1, "sealed" if n == 1 else f"ward{n}") for n in range(44)}
    after_outline(model, 'print(unfold("g1"))', 'answer("4,730,250 euros", cites=["u45.1"])')

    assert workspace(folder(**documents, last=[LATE])).ask(QUESTION).quotes[0].text == LATE
    _, outline, group = (request.last for request in model.of("turn"))
    assert count_tokens(outline.partition("# Shared context")[2].partition("# Your task")[0]) < 4000
    assert re.search(r"g1 \(.*d00.md, line 1 to .*\[unsummarised: u2\]", outline)
    assert re.search(r"\nu1 \(.*d00.md, line 1\): The committee", group)
    assert model.endpoint.peak > 4


def test_a_script_without_spaces(model, reader, workspace, folder):
    fact = "六月的审计报告指出，大桥的实际造价为473万欧元，高于三月的估算。"
    after_outline(model, 'print(unfold("u1"))', 'answer("473万欧元", cites=["u1.2", "实际造价为 473万欧元"])')
    answer = workspace(folder(audit=["委员会在三月开会，讨论了港口和道路的日常事务。", fact])).ask(QUESTION)
    assert [quote.text for quote in answer.quotes] == [fact, "实际造价为473万欧元"]
    assert all(quote.where.endswith("line 3") for quote in answer.quotes)


def test_a_claim_in_a_pdf_is_located_by_page_though_its_words_stand_earlier_too(
    model, reader, workspace, tmp_path
):
    fpdf = pytest.importorskip("fpdf")
    pytest.importorskip("pypdfium2")
    for name, pages in {"a": [LATE], "b": [EARLY, LATE]}.items():
        pdf = fpdf.FPDF()
        pdf.set_font("helvetica", size=10)
        for text in pages:
            pdf.add_page()
            pdf.cell(text=text)
        pdf.output(tmp_path / f"{name}.pdf")
    reader.summary = lambda request: reader.claim(LATE)
    after_outline(model, 'answer("4,730,250 euros", cites=["u2.1"])')
    answer = workspace([tmp_path / "a.pdf", tmp_path / "b.pdf"]).ask(QUESTION)
    assert answer.quotes[0].where.endswith("b.pdf, page 2")


def test_one_long_line_is_summarised_and_unfolds_in_parts_that_fit(model, reader, workspace, folder):
    parts = [f'print(deep_unfold("u2", part={n}))' for n in (1, 2, 9)]
    after_outline(model, *parts, CITE_LATE)
    opened = workspace(folder(line=[" ".join([*filler(120), LATE])]))

    assert opened.ask(QUESTION).status == "supported"
    first, second, beyond = (request.last for request in model.of("turn")[2:])
    assert "u2, part 1 of 3" in first and "[...]" not in first + second
    assert second.partition("<<<")[2].startswith(first.partition(">>>")[2][:500])
    assert "has only 3 parts" in beyond
    assert opened.verify() == []


def test_a_unit_or_an_outline_cannot_be_cited(model, reader, workspace, reports):
    cites = ['["u2"]', "list(shared)", '["u2.99"]']
    after_outline(model, *(f'answer("much", cites={each})' for each in cites), "summarise()", CITE_LATE)
    assert len(workspace(reports).ask(QUESTION).quotes) == 1
    for words in ("too much to cite", "outline is no evidence", "no claim 'u2.99'", "shared context already"):
        assert words in reader.seen_by_peers()


def test_a_value_computed_from_unfolded_text_replays(model, reader, workspace, reports):
    after_outline(model, r'answer(re.search(r"fact ([\d,]+)", deep_unfold("u2.3"))[1])')
    opened = workspace(reports)
    assert opened.ask(QUESTION).value == "4,730,250"
    assert opened.verify() == []


def test_a_search_or_a_table_pays_for_no_summary(model, reader, workspace, reports):
    model.plan("bridge cost", CITE_LATE)
    model.plan("many rows", "summarise()", "answer(len(rows))")
    assert workspace(reports).ask(QUESTION).status == "supported"
    assert workspace().ask("How many rows?").value == 120
    assert "name 'summarise' is not defined" in reader.seen_by_peers()
    assert not model.of("query")


def test_a_job_over_the_budget_never_starts_and_resumes_with_more(model, reader, workspace, reports):
    after_outline(model, CITE_LATE)
    answer = workspace(reports, max_calls=5).ask(QUESTION)
    assert answer.status == "failed" and "Outlining 2 units of text needs about 6 calls" in answer.reason
    assert not model.of("query")
    assert workspace(reports, max_calls=20).ask(QUESTION).status == "supported"


def test_a_run_without_code_answers_by_unfolding_alone(model, reader, reports):
    after_outline(model, "print(context.upper())", 'print(deep_unfold("u2.3"))', CITE_LATE)

    async def ask():
        settings = Settings()
        engine = Engine(inputs.read(reports), settings, Client(settings), switches={"code": False})
        try:
            return await asking.ask(engine, [QUESTION])
        finally:
            await engine.close()
            await engine.client.close()

    assert asyncio.run(ask())[0].status == "supported"
    assert "this run allows no code" in reader.seen_by_peers()
    assert not re.search(r"JUNE AUDIT|label\(", reader.seen_by_peers())
