"""Finding labels in the rows themselves: propose themes, label every row, and look again at what is left."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, compress

import numpy as np
import pyarrow as pa

from delm_rlm import prompts
from delm_rlm.core.board import Board
from delm_rlm.core.run import Run
from delm_rlm.errors import InputError
from delm_rlm.llm import count_tokens
from delm_rlm.toolkits.semantic.codebook import Codebook
from delm_rlm.toolkits.semantic.definition import flatten
from delm_rlm.toolkits.semantic.evidence import BY_USER, Judged
from delm_rlm.toolkits.semantic.intervals import count_interval
from delm_rlm.toolkits.semantic.judgements import USER
from delm_rlm.toolkits.semantic.labelling import Labelling, Labellings
from delm_rlm.toolkits.semantic.texts import Asked, Row, Texts, numbers_of
from delm_rlm.values import shorten

OTHER = "other"
SAMPLE_ROWS, SAMPLE_TOKENS, ROW_CHARS = 150, 12_000, 400
DOUBTFUL_ROWS, PROBED_ROWS = 40, 25
MOST_THEMES, FEWEST_ROWS, MOST_LOOKS = 30, 3, 3
_CATCH_ALL = re.compile(r"other|others|misc\w*|general|none|unclear|theme|name")
_LINE = re.compile(
    r"^[\W_]*(?:\d+[.)][\W_]*)?(\w[\w &/'’+()-]{0,59}?)[\s*_`\"]*(?::|\s[=|–—-]\s)[\s*\"]*(\S.*?)[\s\",|]*$"
)


def read_themes(reply: str) -> dict[str, str]:
    """From lines of a name and a description, in any dress."""
    found: dict[str, tuple[str, str]] = {}
    for line in filter(None, map(_LINE.match, reply.splitlines())):
        name = flatten(line[1]).strip("_ ")
        if not _CATCH_ALL.fullmatch(name.casefold()):
            found.setdefault(name.casefold(), (name, shorten(line[2], 300)))
    return dict(list(found.values())[:MOST_THEMES])


async def _proposed(run: Run, sample: Sequence[Row], book: Codebook) -> dict[str, str]:
    """Themes that the codebook lacks."""
    room, known = min(SAMPLE_TOKENS, run.models.window("root") // 2), _themes_of(book)
    texts = [shorten(text, ROW_CHARS) for _, text in sample]
    rows = texts[: bisect_right(list(accumulate(map(count_tokens, texts))), room)]
    material = {"about": book.instruction, "known": known, "rows": rows}
    messages = prompts.messages("themes", fewest=FEWEST_ROWS, most=MOST_THEMES, **material)

    def is_usable(reply: str) -> object:
        return read_themes(reply) or (known and re.search(r"\bnone\b", reply, re.IGNORECASE))

    themes = read_themes(await run.replies.ask("root", messages, 1500, is_usable))
    return {name: about for name, about in themes.items() if name.casefold() not in map(str.casefold, known)}


def _themes_of(book: Codebook) -> dict[str, str]:
    return {name: book.definition.terms[name] for name in book.order if name != OTHER}


def _with(book: Codebook, themes: dict[str, str]) -> Codebook:
    return Codebook(
        _themes_of(book) | themes | {OTHER: "anything that fits none of these well"}, book.instruction
    )


def _left_over(labelling: Labelling, texts: Texts) -> tuple[np.ndarray, np.ndarray]:
    """By distinct text: the model's label, and whether it was in doubt."""
    stored = labelling.judgements.caught_up()
    readings = [stored.by_model(key) or ("", False) for key in texts.keys()]  # noqa: SIM118
    return np.array([label for label, _ in readings], object), np.array(
        [doubt for _, doubt in readings], bool
    )


async def missed(run: Run, labelling: Labelling, texts: Texts, book: Codebook) -> dict[str, str]:
    """Themes among the rows that fell into `other`, or that the model was in doubt about."""
    labels, doubtful = _left_over(labelling, texts)
    is_other = labels == OTHER
    sample = texts.sample(is_other, SAMPLE_ROWS) + texts.sample(doubtful & ~is_other, DOUBTFUL_ROWS)
    return await _proposed(run, sample, book) if len(sample) >= FEWEST_ROWS else {}


async def find(run: Run, labelling_for: Labellings, asked: Asked, about: str) -> Codebook:
    """Afterwards every row that can be judged has a judgement under it."""
    texts, book = asked.texts(), Codebook({}, about)
    if np.count_nonzero(texts.numbers) < FEWEST_ROWS:
        raise InputError(f"Themes need at least {FEWEST_ROWS} rows with different texts.")
    book = _with(book, await _proposed(run, texts.sample(texts.numbers > 0, SAMPLE_ROWS), book))
    await (labelling := labelling_for(book.definition)).judge(asked, audits=False)
    for _ in range(MOST_LOOKS):
        if not (themes := await missed(run, labelling, texts, book)):
            break
        book, earlier = _with(book, themes), labelling
        labelling = labelling_for(book.definition)
        if await _relabel(earlier, labelling, asked, texts) <= SAMPLE_ROWS:  # it has seen them all
            break
    await labelling.audit(texts)
    return book


async def _relabel(earlier: Labelling, later: Labelling, asked: Asked, texts: Texts) -> int:
    """Pays only for the rows that a new theme may take. Returns how many texts had been in `other`."""
    before, doubtful = _left_over(earlier, texts)
    again = (before == OTHER) | doubtful

    async def taken(chosen: np.ndarray) -> Counter[str]:
        """How many of these texts a new theme takes from each old one."""
        await later.judge(Asked(asked.column.filter(pa.array(chosen[texts.positions]))), audits=False)
        is_new = ~np.isin(_left_over(later, texts)[0], ["", *earlier.operator.definition.terms])
        return Counter(before[chosen & is_new])

    # A theme that has lost doubtful rows to a new one may hold more of them, which the model was sure of.
    suspects = [label for label, rows in (await taken(again)).items() if rows >= FEWEST_ROWS]
    probed = [key for label in suspects for key, _ in texts.sample(~again & (before == label), PROBED_ROWS)]
    losses = await taken(np.isin(texts.numbers, numbers_of(probed)))
    is_kept = ~again & ~np.isin(before, [label for label, rows in losses.items() if rows > 1])
    later.judgements.take_over(earlier.judgements, compress(texts.keys(), is_kept))
    await later.judge(asked, audits=False)
    return int(np.count_nonzero(before == OTHER))


def growth_of_other(board: Board, call: Judged, is_other: np.ndarray) -> str | None:
    """A finding, if `other` has a far larger share of this input's new rows than it had of the first ones."""
    by_input = board.store.run(
        "SELECT input, count(*), sum(value = :other), min(j.id) FROM judgements j "
        "JOIN runs r ON r.id = j.run "
        "WHERE definition = :definition AND model != :user GROUP BY input ORDER BY min(j.id)",
        {"definition": call.definition, "other": OTHER, "user": USER},
    )
    if not (start := next((row[3] for row in by_input[1:] if row[0] == board.run.input), None)):
        return None
    is_new, before = (call.judgements >= start) & (call.standings != BY_USER), by_input[0][2] / by_input[0][1]
    rows, hits = int(np.count_nonzero(is_new)), int(np.count_nonzero(is_new & is_other))
    endless = 1000 * rows
    if hits < FEWEST_ROWS or count_interval(hits, rows, endless, 0.02)[0] / endless <= 1.25 * before + 0.005:
        return None
    return (
        f'"{OTHER}" has grown: it has {hits:,} of the {rows:,} new rows ({hits / rows:.0%}), '
        f"and had {before:.0%} of the first ones. They may hold a theme that the codebook lacks"
    )
