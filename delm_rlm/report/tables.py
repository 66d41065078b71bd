"""A tally as tables with bars, for a terminal or a pipe. No name or number is ever cut short."""

from collections.abc import Iterator, Sequence
from typing import Any

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from delm_rlm.report import charts, listings, trust, wording
from delm_rlm.report.charts import Bar
from delm_rlm.tally.result import Tally

COLOURS = ("blue", "yellow", "green", "magenta", "cyan", "red", "bright_blue", "bright_yellow")
SHORTEST_BAR, LONGEST_BAR, PIPED_WIDTH = 10, 36, 120


class Tables:
    def __init__(self, tally: Tally, console: Console) -> None:
        self._tally, self._labels = tally, charts.by_label(tally)
        self._width = console.width if console.is_terminal else PIPED_WIDTH
        self._block = "#" if console.options.ascii_only else "■"
        self._colours = {
            bar.name: COLOURS[n % len(COLOURS)] if n < len(tally.plan.order) else "bright_black"
            for n, bar in enumerate(self._labels)
        }

    def lines(self) -> Iterator[Text]:
        tally, groups = self._tally, charts.by_group(self._tally)
        if self._labels:
            yield from self._shares("label", self._labels)
        if self._labels and groups:
            yield Text()
            yield from self._crossed(groups)
        elif not self._labels:
            yield from self._shares(charts.group_title(tally), groups)
        if tally.examples and tally.codebook:
            yield from map(Text, listings.themes(tally))
        if tally.moved is not None:
            yield from map(Text, ["", *listings.moved(tally)])
        if caveats := trust.caveats(tally):
            yield from map(Text, ["", *caveats])

    def _shares(self, title: str, bars: list[Bar]) -> Iterator[Text]:
        total = self._tally.rows
        rows = [[title, "rows", "share", *_range_titles(bars)]]
        rows += [[bar.name, f"{bar.size:,}", f"{bar.size / (total or 1):.1%}", *_ranges(bar)] for bar in bars]
        rows += [["total", f"{total:,}", "", *_ranges(Bar("", 0))]] * (len(bars) != 1)
        return self._drawn(aligned(rows), bars)

    def _crossed(self, groups: list[Bar]) -> Iterator[Text]:
        """A column for each label or, if those do not fit, a line for each."""
        title, parts = charts.group_title(self._tally), [part for group in groups for part in group.parts]
        rows = [[title, *(bar.name for bar in self._labels), "total"]]
        rows += [[group.name, *(f"{bar.size:,}" for bar in (*group.parts, group))] for group in groups]
        wide, ranged = aligned(rows), any(part.range or part.checked for part in parts)
        if not ranged and _length(wide[0]) + SHORTEST_BAR < self._width:
            return self._drawn(wide, groups, list(self._colours.values()))
        present = [
            (group, part)
            for group in groups
            for part in group.parts
            if part.size or part.range or part.checked
        ]
        rows = [[title, "label", "rows", *_range_titles(parts)]]
        rows += [[group.name, part.name, f"{part.size:,}", *_ranges(part)] for group, part in present]
        return self._drawn(aligned(rows, names=2), [part for _, part in present])

    def _drawn(self, rows: list[list[str]], bars: list[Bar], legend: Sequence[str] = ()) -> Iterator[Text]:
        room = max(SHORTEST_BAR, min(LONGEST_BAR, self._width - _length(rows[0]) - 1))
        scale = room / (max((bar.size for bar in bars), default=0) or 1)
        colours = dict(enumerate(legend, 1))
        yield Text("  ").join(Text(cell, f"bold {colours.get(n, '')}") for n, cell in enumerate(rows[0]))
        for cells, bar in zip(rows[1:], bars, strict=False):
            line, reached, drawn = Text("  ".join([*cells, ""])), 0.0, 0
            for part in bar.parts or [bar]:
                reached += part.size
                end = max(round(reached * scale), int(reached > 0))
                line.append(self._block * (end - drawn), self._colours.get(part.name, COLOURS[0]))
                drawn = end
            line.rstrip()
            yield line
        yield from (Text("  ".join(cells).rstrip(), "bold") for cells in rows[1 + len(bars) :])


def _range_titles(bars: list[Bar]) -> list[str]:
    titles = ("95% range", "by doubtful rows", "corrected", "95% interval")
    return [title * any(cells) for title, *cells in zip(titles, *map(_ranges, bars), strict=True)]


def _ranges(bar: Bar) -> list[str]:
    """A check tells more than the doubts do."""
    if bar.checked:
        return ["", "", f"{bar.checked[0]:,}", wording.span(bar.checked[1:])]
    return [wording.span(bar.range), wording.span(bar.doubt), "", ""]


def plain_table(rows: list[list[str]], names: int = 1) -> list[str]:
    return ["  ".join(cells).rstrip() for cells in aligned(rows, names)]


def check_lines(check: dict[str, Any]) -> list[str]:
    def corrected(counts: dict[str, int]) -> list[str]:
        return [f"{counts['estimate']:,}", wording.span((counts["low"], counts["high"]))]

    lines, titles = trust.checked(check), ["corrected", "95% interval"]
    if counts := check["counts"]:
        rows = [[name, f"{size:,}", *corrected(counts[name])] for name, size in check["model_counts"].items()]
        lines += ["", *plain_table([["label", "by the model", *titles], *rows])]
    if groups := check["groups"]:
        rows = [
            [charts.group_name(group["by"].values()), name, *corrected(group["counts"][name])]
            for group in groups
            for name in check["model_counts"]
        ]
        lines += ["", *plain_table([[" / ".join(groups[0]["by"]), "label", *titles], *rows], names=2)]
    confusions = [
        (size, f"the model said {said}, and you {truth}", check["examples"][said][truth])
        for said, own in check["confusion"].items()
        for truth, size in own.items()
    ]
    return lines + ["", "Where you differ:"] * bool(confusions) + listings.with_examples(confusions)


def _length(cells: list[str]) -> int:
    return sum(cell_len(cell) + 2 for cell in cells)


def aligned(rows: list[list[str]], names: int = 1) -> list[list[str]]:
    """Names to the left and numbers to the right. A column with nothing in it goes."""
    columns = []
    for number, column in enumerate(zip(*rows, strict=True)):
        cells = [wording.one_line(cell) for cell in column]
        if width := min(max(map(cell_len, cells)), 60):
            padded = ((cell, " " * (width - cell_len(cell))) for cell in cells)
            columns.append([cell + gap if number < names else gap + cell for cell, gap in padded])
    return [list(row) for row in zip(*columns, strict=True)]
