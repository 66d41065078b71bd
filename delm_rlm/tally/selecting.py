"""The rows that a plan is about: parsed, filtered, and with the texts to judge."""

import asyncio
import hashlib
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from delm_rlm.core.board.entries import Evidence
from delm_rlm.core.board.premises import Premises
from delm_rlm.dtypes import to_pandas
from delm_rlm.errors import InputError
from delm_rlm.inputs import Input
from delm_rlm.tally.plan import Plan
from delm_rlm.toolkits.semantic.texts import Asked, as_column, under_their_names
from delm_rlm.toolkits.tables.evidence import Parsed
from delm_rlm.toolkits.tables.filters import Filter
from delm_rlm.toolkits.tables.parsing import Parser, limited_search
from delm_rlm.toolkits.tables.slices import SLICE_ROWS

RECORD = "#record"
"""A column that a plan may keep: all that the pattern read, even if a group has taken that column's name."""


@dataclass(frozen=True)
class Selected:
    table: pd.DataFrame
    """On positions in the input."""
    texts: pd.Series
    evidence: list[Evidence]
    all_texts: pd.Series
    """With `neighbours`, also those of the rows that the filter left out."""
    neighbours: int
    file_starts: list[int]
    is_of_format_1: bool

    @property
    def premises(self) -> Premises:
        """The same filter may choose other rows later, as `due < 'now'` does."""
        return {"selection": hashlib.sha256(self.table.index.to_numpy(np.int64).tobytes()).hexdigest()[:24]}

    def asked(self, texts: pd.Series) -> Asked:
        """Some of `texts`."""
        if not self.neighbours:
            return Asked(as_column(texts))
        index = self.all_texts.index
        starts = index.searchsorted(self.file_starts).tolist()
        return Asked(as_column(self.all_texts), self.neighbours, index.get_indexer(texts.index), starts)


@dataclass(frozen=True)
class Selector:
    input: Input
    seconds: float
    """The most that the pattern may take over one line."""
    decimal: str | None
    is_of_format_1: bool = False

    async def select(self, plan: Plan) -> Selected:
        """Slice by slice, so that no rows or columns pile up that are not needed."""
        where, regex = Filter(plan.where) if plan.where else None, re.compile(plan.pattern or "")
        joins_lines = bool(plan.lines) and self.input.is_text and not self.is_of_format_1
        parser = Parser(regex, limited_search(regex, self.seconds), joins_lines=joins_lines)
        rows, wanted = self.input.rows, list(dict.fromkeys([*plan.kept, *plan.texts]))
        filtered = where.columns([*rows.column_names, *regex.groupindex]).values() if where else []
        read = [name for name in rows.column_names if name in (*wanted, *filtered, plan.lines)]
        whole = to_pandas(rows.select(read), split_blocks=True).set_axis(pd.RangeIndex(len(rows)))
        size = SLICE_ROWS if plan.lines or where else len(whole)
        size = size if not where or where.is_row_wise else len(whole)
        parts, around, parsed = [], [], list[Parsed]()
        for start, stop in parser.slices(whole[plan.lines] if plan.lines else whole.index.to_series(), size):
            table = candidates = whole.iloc[start:stop]
            if plan.lines:
                table, candidates = self._parsed(table, plan.lines, parser, parsed)
            around += [table[plan.texts]] * bool(plan.neighbours)
            parts.append((where.select(candidates, plan.dayfirst, self.decimal) if where else table)[wanted])
            await asyncio.sleep(0)  # so that progress shows, and Ctrl-C is heard
        if parsed and not any(each.matched for each in parsed):
            example = "".join([line for each in parsed for line in each.sample][:1])
            raise InputError(f"--pattern reads a line at a time, and matches no line, such as {example}")
        table = pd.concat(parts) if len(parts) > 1 else parts[0]
        table = table if plan.only is None else table[table.index.isin(plan.only)]
        texts = under_their_names(table[plan.texts])
        all_texts = under_their_names(pd.concat(around)) if around else texts
        starts, table = [start for start, _ in self.input.spans], self._as_spelled(table, plan, regex)
        return Selected(table, texts, list(parsed), all_texts, plan.neighbours, starts, self.is_of_format_1)

    def _parsed(
        self, table: pd.DataFrame, column: str, parser: Parser, parsed: list[Parsed]
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The records, and those of them that matched. The others have no fields, and meet no condition."""
        start = table.index[0]
        records = parser.records(table[column], [stop - start for _, stop in self.input.spans])
        within = [[start, start + len(table)]]
        parsed.append(Parsed.of(parser.regex.pattern, self.input.rows[column], within, records.flags))
        if records.more:
            more = pd.Series(list(records.more.values()), table.index[list(records.more)])
            table = table.assign(**{column: table[column].add(more.reindex(table.index, fill_value=""))})
        table = table.assign(**{RECORD: table[column]})
        table = table[~records.flags["joined"].to_numpy()].drop(
            columns=records.fields.columns, errors="ignore"
        )
        table = pd.concat([table, records.fields.reindex(table.index)], axis=1)
        return table, table.loc[records.fields.index] if len(table) > len(records.fields) else table

    def _as_spelled(self, table: pd.DataFrame, plan: Plan, regex: re.Pattern[str]) -> pd.DataFrame:
        """A group is called 17.10, as in the file, and not 17.1."""
        for _, name, unit in () if self.is_of_format_1 else plan.by:
            spelled = None if unit or name in regex.groupindex else self.input.spellings.get(name)
            if (
                spelled is not None
                and pc.any(pc.match_substring_regex(spelled, r"[.,]\d*[1-9]0+$")).as_py()
                and pc.count_distinct(spelled) == pc.count_distinct(self.input.rows[name])
            ):
                table = table.assign(**{name: to_pandas(pa.table({name: spelled}))[name]})
        return table
