"""Coverage: every row in scope was judged, whole and once."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from delm_rlm.core.board.entries import Basis
from delm_rlm.core.gate import typed
from delm_rlm.core.gate.findings import Ledger
from delm_rlm.core.in_kernel.ledger.seen import Remark, resembling
from delm_rlm.core.rejection import Rejection
from delm_rlm.core.trace import Step, Trace
from delm_rlm.inputs import Input
from delm_rlm.ranges import positions
from delm_rlm.toolkits.semantic.evidence import Judged
from delm_rlm.toolkits.tables.evidence import Parsed
from delm_rlm.toolkits.tables.slices import describe_gap, describe_overlap
from delm_rlm.toolkits.tables.toolkit import NO_ROWS

SLIP = 2
"""Between slices, a gap or an overlap this small is an off-by-one. A wider one may be meant."""
LEAST_ALIKE = 20
_ADVICE = "Pass all the rows in one call, which is batched for you."


def check(trace: Trace, steps: Sequence[Step], basis: Basis) -> list[str]:
    """Findings. Raises Rejection."""
    own = [each for step in steps for each in step.evidence]
    calls = [each for each in own if isinstance(each, Judged)]
    if trace.task.rows:  # a slice that judges other slices' rows would have them counted once for each
        within = positions(trace.task.rows)
        if any(call.located and not np.isin(call.rows, within).all() for call in basis.of(Judged)):
            raise Rejection(
                "coverage", "it judges rows outside its slice. Take them from `rows`, which is the slice."
            )
        return []
    if calls and not any(len(call.rows) for call in calls):
        trace.warnings.once("coverage", NO_ROWS)
    if not Ledger(steps).of("cut"):  # rows that a filter has chosen may lie anywhere
        return []
    slices: dict[tuple[str, str], dict[str, np.ndarray]] = defaultdict(dict)
    for call in (call for call in calls if len(call.rows) and not call.sampled):
        rows = call.rows if call.located else np.full(len(call.rows), -1)
        slices[call.definition, call.table_name][call.texts] = rows
    misfits: list[tuple[int, str]] = []
    for (_, table), parts in slices.items():
        left_out = [e.unmatched_rows for e in own if isinstance(e, Parsed) and e.table_name == table]
        records = np.setdiff1d(np.arange(basis.size_of(table)), np.concatenate([np.arange(0), *left_out]))
        misfits += _misfits(list(parts.values()), records)
    for size, misfit in misfits[:1]:
        if size <= SLIP:
            raise Rejection("coverage", f"{misfit} {_ADVICE}")
        trace.warnings.once("coverage", f"{misfit} If that is meant, propose it again.")
    return [misfit.rstrip(".") for _, misfit in misfits[:1]]


def misspelt(code: str, closed_sets: Iterable[Sequence[str]]) -> Iterator[str]:
    """For where no operation shows it, as in a query or a pattern: a word that stands in a label's place."""
    texts = Counter(each for each in typed.constants(code) if isinstance(each, str) and len(each) < 100)
    for labels in closed_sets:
        spelt_out = min(texts[label] for label in labels)  # in the definition itself
        parts = [part for text in texts for part in re.split(r"""['"|]""", text) for _ in range(texts[text])]
        unused = [label for label in labels if parts.count(label) <= spelt_out]
        for part in dict.fromkeys(part for part in parts if part.strip() not in labels):
            yield from (
                f"the code has {part!r}, but the label is {label!r}" for label in resembling(part, unused)
            )


def _misfits(parts: list[np.ndarray], records: np.ndarray) -> Iterator[tuple[int, str]]:
    """Where slices do not follow each other, and by how many rows."""
    sizes = [len(part) for part in parts if part.min() < 0]  # lists have no index, so only their total tells
    if len(sizes) > 1 and 0 < abs(sum(sizes) - len(records)) <= SLIP * len(sizes):
        yield SLIP + 1, f"the slices hold {sum(sizes)} texts, for {len(records)} rows."
    placed: list[np.ndarray] = []
    for part in sorted((np.sort(p) for p in parts if p.min() >= 0), key=lambda p: (p[0], -p[-1])):
        if not placed or part[-1] > placed[-1][-1]:  # a part beside its whole is a comparison, not a slice
            placed.append(part)
    for first, second in itertools.pairwise(placed):
        if len(twice := np.intersect1d(first, second)):
            yield len(twice), describe_overlap(twice)
    spans = [(records.searchsorted(part[0]), records.searchsorted(part[-1]) + 1) for part in placed]
    if len(spans) > 1 and all(
        len(part) == stop - start for part, (start, stop) in zip(placed, spans, strict=True)
    ):
        usual = Counter(map(len, placed)).most_common(1)[0][0]
        for (_, stop), (start, _) in itertools.pairwise([(0, 0), *spans, (len(records), 0)]):
            if 0 < start - stop < usual:
                yield start - stop, describe_gap(records[stop:start])


def locate(input: Input, rows: np.ndarray, texts: pa.ChunkedArray) -> tuple[str, bool, int | None]:
    """Of several tables, the texts' own; whether the index gives positions in it; and any length cut to."""
    for table in input.each_table:
        located, cut_to = _locate_in(table.rows, rows, texts)
        if located:
            return table.name * bool(input.tables), True, cut_to
    sample = pc.unique(texts.drop_null()[:20])
    for table in input.tables.values() if len(sample) else ():
        columns = (column for column in table.rows.columns if column.type == sample.type)
        if any(pc.count_distinct(c.filter(pc.is_in(c, sample))).as_py() == len(sample) for c in columns):
            return table.name, False, None
    return "", False, None


def _locate_in(table: pa.Table, rows: np.ndarray, texts: pa.ChunkedArray) -> tuple[bool, int | None]:
    if not len(rows) or rows.min() < 0 or rows.max() >= len(table):
        return False, None
    cut: Counter[int] = Counter()
    for at in np.unique(np.linspace(0, len(rows) - 1, 20).astype(int)):
        cells, text = (
            list(map(str, table.slice(int(rows[at]), 1).to_pylist()[0].values())),
            texts[int(at)].as_py(),
        )
        first_line = (text or "")[:500].partition("\n")[0]  # a record may go on in later rows
        source, words = (
            " ".join([*cells, *table.column_names]).casefold(),
            re.findall(r"\w+", first_line.casefold()),
        )
        if sum(word in source for word in words) < 0.8 * len(words):
            return False, None
        if (
            text
            and text not in cells
            and any(cell.strip().startswith(text) and cell.strip() != text for cell in cells)
        ):
            cut[len(text)] += 1
    return True, next(iter(cut)) if len(cut) == 1 and cut.total() > 1 else None


def remarks_on(labels: pa.Array | None, cut_to: int | None, key: str) -> Iterator[Remark]:
    """What the reviewer should know of one call."""
    if cut_to:
        yield Remark(
            "finding", "cut short", f"the model read only the first {cut_to:,} characters of longer texts"
        )
    if labels is not None and len(labels):
        counts = Counter(
            {each["values"]: each["counts"] for each in pc.value_counts(labels.drop_null()).to_pylist()}
        )
        shown = ", ".join(f"{name} {count:,}" for name, count in counts.most_common(20))
        yield Remark("rows", key, f"the labels of {len(labels):,} texts: {shown}")
        if len(counts) == 1 and counts.total() >= LEAST_ALIKE:
            yield Remark(
                "finding",
                f"one of {key}",
                f"all {counts.total():,} texts got the label {next(iter(counts))!r}",
            )
