"""A tally's `where`: a pandas query, less the ways in which one silently compares the wrong things."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable
from datetime import date

import pandas as pd
import pyarrow as pa

from delm_rlm.core.syntax import expression_tree
from delm_rlm.errors import InputError
from delm_rlm.inputs.columns import find_column
from delm_rlm.inputs.dates import DayFirst, timestamps
from delm_rlm.inputs.lists import as_list
from delm_rlm.inputs.values import has_currency, to_numbers

_BACKTICKED = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|`([^`]*)`""")
_ROW_WISE = {"str", "dt", "isna", "notna", "isnull", "notnull", "abs", "between"}
# The query runs outside any jail, so it reaches only what computes on a column.
_METHODS = re.compile(
    "isin|eq|ne|lt|le|gt|ge|add|sub|mul|div|truediv|floordiv|mod|pow|round|clip|astype|fillna|replace|where|"
    "mask|duplicated|unique|nunique|count|size|max|min|mean|median|mode|sum|std|var|quantile|rank|shift|diff|"
    "map|pct_change|cumsum|cummax|cummin|nlargest|nsmallest|head|tail|value_counts|index|iloc|any|all|dropna|week|"
    "idxmax|idxmin|ffill|bfill|rolling|expanding|groupby|cumcount|first|last"
)
_TESTS_OF_TEXT = re.compile(r"is\w+|contains|startswith|endswith|match|fullmatch")
_NO_NUMBER = ("", "-", "na", "n/a", "nan", "null", "none")
_COMPARING = ("between", "isin", "eq", "ne", "lt", "le", "gt", "ge")
_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)


def _has_column(node: ast.AST) -> bool:
    return any(isinstance(each, ast.Name) for each in ast.walk(node))


class Filter:
    def __init__(self, query: str) -> None:
        backticked: dict[str, str] = {}

        def plain_name(match: re.Match[str]) -> str:
            if match[1]:
                return match[1]
            backticked[name := f"backticked_{len(backticked)}"] = match[2]
            return name

        self._query = query
        self.text = _BACKTICKED.sub(plain_name, query).strip()
        try:
            self._nodes = list(ast.walk(expression_tree(self.text)))
        except SyntaxError as error:
            raise InputError(f"--where is not a pandas query ({error.msg}): {query}") from None
        self.names = {n.id: backticked.get(n.id, n.id) for n in self._nodes if isinstance(n, ast.Name)}
        """The column that each name in `text` stands for."""
        # `transform` calls the method that it is given the name of.
        transforms = [
            node.func
            for node in self._nodes
            if isinstance(node, ast.Call)
            and getattr(node.func, "attr", "") == "transform"
            and len(node.args) == 1
            if _METHODS.fullmatch(str(getattr(node.args[0], "value", "")))
        ]
        for node in (
            node for node in self._nodes if isinstance(node, ast.Attribute) and node not in transforms
        ):
            of_text_or_time = any(hasattr(getattr(pd.Series, each), node.attr) for each in ("str", "dt"))
            is_known = of_text_or_time or node.attr in _ROW_WISE or _METHODS.fullmatch(node.attr)
            if node.attr.startswith("_") or node.attr == "mro" or not is_known:
                raise InputError(
                    f"--where cannot use .{node.attr}: it takes comparisons, .str, .dt and the like."
                )

    def columns(self, available: Iterable[str]) -> dict[str, str]:
        return {name: find_column(list(available), each) for name, each in self.names.items()}

    def select(self, table: pd.DataFrame, dayfirst: DayFirst, decimal: str | None) -> pd.DataFrame:
        """The rows that match. Unlike in pandas, text that is used as a number or a date is read as one."""
        names = self.columns(table.columns)
        if plain := self._with_amounts_as_numbers(table, names, decimal):
            return plain.select(table, dayfirst, decimal)
        uses = self.uses()
        try:
            columns = {
                name: _as_used(table[column], uses[name], dayfirst, decimal) for name, column in names.items()
            }
            keep = pd.DataFrame(columns, index=table.index).eval(self._as_in_pandas_3(), engine="python")
            if not isinstance(keep, pd.Series) or pd.api.types.infer_dtype(keep) not in ("boolean", "empty"):
                raise TypeError("it must be true or false for each row")
        except Exception as error:
            raise InputError(f"--where {self._query!r} cannot be used: {error}") from None
        return table[keep.astype("boolean").fillna(False).astype(bool)]

    def _with_amounts_as_numbers(
        self, table: pd.DataFrame, names: dict[str, str], decimal: str | None
    ) -> "Filter | None":
        """For `amount > '$100'`. None if it has no such literal."""
        tree, is_changed = ast.parse(self.text, mode="eval"), False
        for node in (node for node in ast.walk(tree) if isinstance(node, ast.Compare)):
            columns = [
                table[names[side.id]] for side in (node.left, *node.comparators) if isinstance(side, ast.Name)
            ]
            if not any(isinstance(op, _ORDERINGS) for op in node.ops) and not any(
                map(pd.api.types.is_numeric_dtype, columns)
            ):
                continue
            for literal in (each for each in ast.walk(node) if isinstance(each, ast.Constant)):
                text = pa.chunked_array([[str(literal.value)]], pa.large_string())
                if columns and has_currency(text) and (number := to_numbers(text, "", decimal)) is not None:
                    literal.value, is_changed = number[0].as_py(), True
        if not is_changed:
            return None
        plain = Filter(ast.unparse(tree))
        plain._query, plain.names = self._query, self.names
        return plain

    def _as_in_pandas_3(self) -> str:
        """In pandas 2, a test of a missing text is not False, and `astype` makes it the text "nan"."""
        lines, additions = self.text.encode().split(b"\n"), []
        for node in self._nodes if pd.__version__.startswith("2.") else ():
            match node:
                case ast.Call(ast.Attribute(ast.Attribute(_, "str"), test)) if _TESTS_OF_TEXT.fullmatch(test):
                    additions.append((node.end_lineno or 1, node.end_col_offset, ".eq(True)"))
                case ast.Call(ast.Attribute(column, "astype"), [ast.Constant("str")]):
                    present = f".where(({ast.unparse(column)}).notna())"
                    additions.append((node.end_lineno or 1, node.end_col_offset, present))
        for line, at, addition in sorted(additions, reverse=True):
            lines[line - 1] = lines[line - 1][:at] + addition.encode() + lines[line - 1][at:]
        return b"\n".join(lines).decode()

    @property
    def is_row_wise(self) -> bool:
        """False if a row's fate may depend on other rows, as with `x == x.max()`."""
        for node in self._nodes:
            match node:
                case ast.Attribute(holder, name) if not {name, getattr(holder, "attr", "")} & _ROW_WISE:
                    return False
                case ast.Compare(_, [ast.In() | ast.NotIn()], [members]) if _has_column(members):
                    return False
                case ast.Subscript(ast.Name()):
                    return False
        return True

    def uses(self) -> dict[str, set[type]]:
        """What each name is compared or combined with: a literal's type, or `object` for another column."""
        uses: dict[str, set[type]] = defaultdict(set)
        for node in self._nodes:
            match node:
                case ast.Attribute(ast.Name(name), "dt"):
                    uses[name].add(date)
                    continue
                case ast.Compare(left, operators, others):
                    sides, is_ordered = [left, *others], any(isinstance(op, _ORDERINGS) for op in operators)
                case ast.BinOp(left, operator, right) if not isinstance(operator, ast.BitAnd | ast.BitOr):
                    sides, is_ordered = [left, right], True
                case ast.Call(ast.Attribute(left, method), others) if method in _COMPARING:
                    sides, is_ordered = [left, *others], method not in ("isin", "eq", "ne")
                case _:
                    continue
            literals = [n for side in sides if not _has_column(side) for n in ast.walk(side)]
            types = {_kind(n.value, is_ordered) for n in literals if isinstance(n, ast.Constant)}
            for side in sides:
                if isinstance(side, ast.Name):
                    uses[side.id] |= types or ({object} if is_ordered else set())
        return uses


def _kind(literal: object, is_ordered: bool) -> type:
    """Text sorts by its letters, which is wrong for "03/Mar/2026" and for "9" against "10"."""
    if isinstance(literal, str) and re.match(r"\d{4}-\d\d" + ("" if is_ordered else r"-\d\d"), literal):
        return date
    if (
        isinstance(literal, str)
        and is_ordered
        and re.fullmatch(r"(\W|[A-Z]{3} )*\d[\d\W]*", literal)
        and ":" not in literal
    ):
        raise InputError(
            f"--where orders by {literal!r} as text. Write numbers bare, and dates as '2024-01-31'."
        )
    return type(literal)


def _as_used(column: pd.Series, uses: set[type], dayfirst: DayFirst, decimal: str | None) -> pd.Series:
    if date in uses or pd.api.types.is_datetime64_any_dtype(column):
        return timestamps(column, dayfirst).dt.tz_localize(None)
    if pd.api.types.is_numeric_dtype(column) and str in uses:
        raise TypeError(f"{column.name} is not text, so write its value without quotes")
    if not pd.api.types.is_string_dtype(column.dropna()):
        return column
    if bool in uses:
        raise TypeError(f"{column.name} is text, so write its value in quotes")
    if str in uses and any(as_list(cell) is not None for cell in column.dropna().head(100)):
        raise TypeError(
            f"{column.name} holds lists. To find a value in them, write .str.contains('\"VALUE\"')"
        )
    if not uses & {int, float, object}:
        return column
    present = column.where(~column.str.strip().str.lower().isin(_NO_NUMBER))
    numbers = pd.to_numeric(present, errors="coerce")
    if numbers.count() < present.count():
        amounts = to_numbers(
            pa.chunked_array([pa.array(present.tolist(), pa.large_string(), from_pandas=True)]), "", decimal
        )
        numbers = numbers if amounts is None else amounts.to_pandas().set_axis(column.index)
    if uses == {object} and numbers.isna().all():
        return timestamps(present, dayfirst).dt.tz_localize(None)
    if str in uses:
        raise TypeError(
            f"{column.name} is used as a number and as text. As a number, '-' and 'NA' are missing"
        )
    if len(words := present[numbers.isna()].dropna()):
        raise TypeError(f"{column.name} is used as a number, but holds {words.iloc[0]!r}")
    return numbers
