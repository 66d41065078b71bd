import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from endpoint import Response
from scripted import cell

from delm_rlm.core.cells import CUT_OFF, find_cell
from delm_rlm.core.syntax import syntax_tree

CODE = 'df = parse(r"(?P<code>\\w+)")\nanswer(len(df))'
CALL = {"name": "python", "arguments": {"code": CODE}}
FENCE_IN_STRING = 'text = """\n```python\nx\n```\n"""\nanswer(len(rows) + len(text))'


@pytest.mark.parametrize(
    "reply",
    [
        f"Sure.\n```\n{CODE}\n```\nOutput:\n```\n42\n```",
        f"```text\nf(x)\n```\n~~~Python\n{CODE}\n~~~",
        f"````py\n{CODE}\n````",
        f"```repl\n{CODE}```",
        CODE,
        f"Here is the cell:\n\n{CODE}\n",
        f"<tool_call>\n{json.dumps(CALL)}\n</tool_call>",
        f"[TOOL_CALLS]{json.dumps([CALL | {'arguments': json.dumps(CALL['arguments'])}])}",
        f"<tool_call><function=python><parameter=code>\n{CODE}\n</parameter></function></tool_call>",
        f'<invoke name="python"><parameter name="code">{CODE}</parameter></invoke>',
        f"<|python_tag|>{CODE}<|eom_id|>",
        f"{cell('answer(len(rows))')}\nWait, that counts the header. Corrected:\n{cell(CODE)}",
        f"{cell('answer(len(rows))')}\n{cell(CODE)}",
        f"{cell('answer(len(rows))')}\nOops, that counts the header. Corrected:\n{CODE}",
        f"{cell('answer(len(rows))')}\nCorrected:\n<tool_call>{json.dumps(CALL)}</tool_call>",
        f"{cell(CODE)}\nFor comparison, all rows would be:\n{cell('answer(len(rows))')}",
        f"{cell(CODE)}\nTo check:\n{cell('print(len(df))')}\nOutput:\n```\nAnswer(value=3)\n```",
        f"Here is the code:\n{CODE}\nThis counts the rows.",
    ],
    ids=range(18),
)
def test_code_is_found_however_it_is_wrapped(reply):
    assert find_cell(reply).code.strip() == CODE


@pytest.mark.parametrize("code", [FENCE_IN_STRING, "answer(rows.body.str.count('```').sum())", "x = ("])
def test_a_fence_inside_a_string_does_not_end_the_cell(code):
    assert find_cell(cell(code) + "\nDone.").code.strip() == code


def test_what_follows_a_look_at_the_data_is_invented():
    assert (
        find_cell(f"{cell('print(len(rows))')}\nOutput: 7\n{cell('answer(7)')}").code == "print(len(rows))\n"
    )


@pytest.mark.parametrize(
    "reply",
    [
        "42",
        "The answer is billing (40 rows).",
        '{"answer": 40}',
        cell("answer(len(rows))") + "\nWait, that is the wrong region.",
        cell(CODE) + "\nDo not do this, it counts every row:\n" + cell("answer(len(rows))"),
        cell(CODE) + "\nThat is all. This would be wrong:\n" + cell("answer(len(rows))"),
        cell("answer(len(rows))") + "\nThat takes all regions, so the right co" + CUT_OFF,
        "answer(len(rows))" + CUT_OFF,
        "```python\nanswer(len(rows))\n" + CUT_OFF,
        cell("answer(len(rows))") + "\nNo, rather:\n```python\nanswer(len(ro" + CUT_OFF,
    ],
)
def test_prose_and_code_that_was_cut_off_do_not_run(reply):
    assert find_cell(reply) is None


def test_a_draft_never_becomes_the_answer(model, workspace):
    corrected = cell("answer(int((rows.region == 'EU').sum()))")
    model.plan("EU", lambda _: f"{cell('answer(len(rows))')}\nI left out the filter:\n{corrected}")
    assert workspace().ask("How many are from the EU?").value == 30


def test_a_call_that_the_server_has_parsed_runs(model, workspace):
    call = {"type": "function", "function": {"name": "python", "arguments": '{"code": "answer(len(rows))"}'}}
    model.plan("many", lambda _: Response.text(None, finish="tool_calls", tool_calls=[call]))
    assert workspace().ask("How many are there?").value == 120


def test_a_root_model_that_writes_no_code_is_quoted(model, workspace):
    model.plan("many", lambda _: "I would guess a hundred.")
    assert "I would guess a hundred." in workspace(max_turns=2).ask("How many are there?").reason


@pytest.mark.parametrize(
    "code", ["import math\nanswer(len(rows))", "try:\n    answer(len(rows))\nexcept KeyError:\n    pass"]
)
def test_bare_code_that_starts_or_ends_like_a_sentence_is_whole(code):
    assert find_cell(code).code == code


def test_a_fence_on_one_line():
    assert find_cell("```python answer(len(rows))```").code == "answer(len(rows))"


def test_workspaces_in_several_threads_can_read_cells_at_once():
    class Slow:
        """Garbage whose clean-up lets another thread run in the middle of a parse."""

        def __del__(self):
            time.sleep(0.0001)

    def read(depth):
        for _ in range(30):
            garbage = Slow()
            garbage.cycle = garbage
            del garbage
            tree = syntax_tree("f(" * depth + "[x + 1], " * 400 + ")" * depth)
        return len(tree.body)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(read, [1, 10, 20, 30])) == [1] * 4
