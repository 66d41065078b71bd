"""Counts corrected for a model's bias, from a small random sample that the user labelled.

A label's true count is the model's count, less the rows wrongly given the label, plus the rows it missed.
Each of the two is bounded among sure and among doubtful rows, and the margins are combined.
A group's interval rests on its own sampled rows alone, because mistakes may gather in one group.
"""

from dataclasses import dataclass

import numpy as np

# Normal quantiles for exact bounds on a rate. Few mistakes can hardly be too many, so the bound above them
# takes most of the risk: its quantile starts at Z_NONE and nears Z as they grow. Z_BELOW takes the rest.
Z, Z_NONE, Z_BELOW = 2.11, 1.75, 2.35
DOUBT_BOOST = 3  # how many times likelier a doubtful row is to be drawn, at most
DOUBT_BUDGET = 0.1  # sure rows set the width, so the boost thins their sample by no more than this share
BORROWED_ROWS = 10  # in a group's estimate, the rates over all groups weigh as much as this many of its own


@dataclass(frozen=True)
class Corrected:
    """Each figure is an estimate, then the low and high end of its own 95% interval."""

    accuracy: tuple[float, float, float]  # the share of all rows that the model has right
    counts: np.ndarray  # [label, 3]
    by_group: np.ndarray  # [group, label, 3]


def draw(labels: np.ndarray, doubtful: np.ndarray, order: np.ndarray, size: int) -> np.ndarray:
    """Positions of `size` rows, stratified by label and doubt. A larger size only appends to them.

    A row's chance depends on its doubt alone, which lets `corrected` pool labels, and take any filter.
    """
    if not len(labels):
        return np.zeros(0, dtype=int)
    strata = 2 * labels.astype(int) + doubtful
    rows = np.argsort(order)
    rows = rows[np.argsort(strata[rows].astype(np.min_scalar_type(strata.max())), kind="stable")]
    _, starts, lengths = np.unique(strata[rows], return_index=True, return_counts=True)
    boost = min(DOUBT_BOOST, 1 + DOUBT_BUDGET / max(doubtful.mean(), 1e-9))
    # A stratum's turns are evenly spaced. A random start gives a fair chance to one too small for a whole
    # turn, and the late digits of its first `order` are such a random number.
    first_turns = order[rows[starts]] * 1_000_003 % 1
    turns = np.arange(len(rows)) - np.repeat(starts - first_turns, lengths)
    turns /= np.repeat(lengths, lengths) * np.where(doubtful[rows], boost, 1)
    return rows[np.argsort(turns, kind="stable")[:size]]


def corrected(
    labels: np.ndarray,
    doubtful: np.ndarray,
    weights: np.ndarray,
    truth: np.ndarray,
    groups: np.ndarray,
    sizes: np.ndarray,
    label_count: int,
) -> Corrected:
    """The true counts, from the rows that the model labelled: a random sample of `sizes[group]`, or all.

    `weights` says how far a row counts as drawn. `truth` is the user's label or -1; on a row that was
    not drawn it says nothing of other rows, so it only rules out impossible counts.
    """
    shape = (2, len(sizes), label_count)  # doubt, group, label
    cells = np.ravel_multi_index((doubtful.astype(int), groups, labels), shape)
    said = np.bincount(cells, minlength=np.prod(shape)).reshape(shape)
    cells, weights, truth = cells[truth >= 0], weights[truth >= 0], truth[truth >= 0]
    doubt, groups, labels = np.unravel_index(cells, shape)
    true_cells, wrong = cells - labels + truth, labels != truth
    mistakes = weights * wrong

    def tally(places: np.ndarray, amounts: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(places, amounts, said.size).reshape(shape).astype(float)

    drawn, extra, missed = tally(cells, weights), tally(cells, mistakes), tally(true_cells, mistakes)
    size, given, known = sizes[:, None], said.sum(axis=(0, 2))[:, None], tally(true_cells).sum(axis=0)
    unknown = size - known.sum(axis=1, keepdims=True)
    scale = size / np.maximum(given, 1) * (given > 0)
    rows, unread = said * scale, size * (given == 0)
    # Over all groups, a drawn row counts by how many rows it stands for; the heaviest counts as one.
    heft = scale / scale.max(initial=1)
    pooled = np.stack([rows, drawn * heft, extra * heft, missed * heft]).sum(axis=2)

    # A drawn mistake moves a share of the rows that the model treated alike to its true label: in its own
    # group, and less in the others, whose few drawn rows would give a wild estimate on their own.
    per_row = (rows - drawn) / (drawn + BORROWED_ROWS)
    own = mistakes * (1 + per_row.flat[cells])
    estimate = (rows + tally(true_cells, own) - tally(cells, own)).sum(axis=0)
    kinds, which = np.unique((doubt * label_count + labels) * label_count + truth, return_inverse=True)
    amounts = np.bincount(which, mistakes * heft[groups, 0])
    for kind, amount in zip(kinds[amounts > 0], amounts[amounts > 0], strict=True):
        in_doubt, label, true_label = np.unravel_index(kind, (2, label_count, label_count))
        moved = per_row[in_doubt, :, label] * BORROWED_ROWS * amount / pooled[1, in_doubt, label]
        estimate[:, label] -= moved
        estimate[:, true_label] += moved
    estimate = known + _apportion(np.maximum(estimate - known, 1e-9), unknown)

    def partial_margin(*counts: np.ndarray) -> np.ndarray:
        """The error from labelling only part of a group. Its widest side stays safe when groups are added."""
        return np.max([_margins(count, given, size - unread, Z, Z)[1:] for count in counts], axis=(0, 1))

    partial = partial_margin(said.sum(axis=0), estimate * given / np.maximum(size, 1))
    low, high = _count_bounds(np.stack([rows, drawn, extra, missed]), partial)
    by_group = _triples(estimate, low, high + unread, known, unknown)
    low, high = _count_bounds(pooled, np.hypot.reduce(partial))
    counts = _triples(estimate.sum(axis=0), low, high + unread.sum(), known.sum(axis=0), unknown.sum())

    doubt_margin = np.hypot.reduce(partial_margin(said[1].sum(axis=1, keepdims=True)), axis=None)
    right = _right_rows(pooled.sum(axis=2), doubt_margin) + unread.sum() * np.array([1, 0, 1])
    total = sizes.sum()
    share, least, most = np.clip(right, (~wrong).sum(), total - wrong.sum()) / total if total else (1, 0, 1)
    return Corrected((float(share), float(least), float(most)), counts, by_group)


def _count_bounds(tallies: np.ndarray, margin: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bounds on true counts. Each tally runs from doubt, its first axis, to label, its last."""
    rows, drawn, extra, missed = tallies
    other_rows, other_drawn = (part.sum(axis=-1, keepdims=True) - part for part in (rows, drawn))
    lost, fewer_lost, more_lost, unchecked = _mistakes(extra, drawn, rows)
    gained, fewer_gained, more_gained, other_unchecked = _mistakes(missed, other_drawn, other_rows)
    centre = rows.sum(axis=0) - lost + gained
    down, up = np.hypot(np.hypot([more_lost, more_gained], [fewer_gained, fewer_lost]), margin)
    return centre - down - unchecked, centre + up + other_unchecked


def _right_rows(tallies: np.ndarray, doubt_margin: float) -> np.ndarray:
    rows, drawn, hits, _ = tallies
    wrong, fewer, more, unchecked = _mistakes(hits, drawn, rows)
    right, margin = rows.sum() - wrong, doubt_margin * np.ptp(hits / np.maximum(drawn, 1e-9))
    down, up = np.hypot([more, fewer], margin)
    return np.array([right, np.floor(right - down - unchecked), np.ceil(right + up)])


def _mistakes(hits: np.ndarray, drawn: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, ...]:
    """Mistakes in sure and doubtful rows together: expected, margins below and above, and a hard margin."""
    expected, fewer, more = _margins(hits, drawn, rows, Z_BELOW, Z - (Z - Z_NONE) / (1 + hits / 3))
    soft = more * (drawn >= 2)  # a margin from fewer drawn rows is a hard limit, which must add in full
    # Only one of the two pays for a mistake that the sample just missed; the other adds its narrower side.
    above = np.hypot(soft, np.minimum(soft, fewer)[::-1]).max(axis=0)
    # Margins toward no mistakes are near a hard limit too, so adding them in squares would fall short.
    return expected.sum(axis=0), np.linalg.norm(fewer, 1.5, axis=0), above, (more - soft).sum(axis=0)


def _margins(
    hits: np.ndarray, drawn: np.ndarray, rows: np.ndarray, z_below: float, z_above: float | np.ndarray
) -> tuple[np.ndarray, ...]:
    """The hits expected in all `rows`, and how far below and above that they may be."""
    rate, misses = hits / np.maximum(drawn, 1e-9), np.maximum(drawn - hits, 0)
    reach = np.sqrt(np.maximum(rows * (rows - drawn), 0))  # shrinks to nothing as all rows are drawn
    low, high = 1 - _highest_rate(misses, hits, z_below), _highest_rate(hits, misses, z_above)
    return rate * rows, reach * (rate - low), reach * (high - rate)


def _highest_rate(hits: np.ndarray, misses: np.ndarray, z: float | np.ndarray) -> np.ndarray:
    """A high quantile of the beta distribution, by Paulson's cube-root formula, which needs no search."""
    a, b = 1 / (9 * (hits + 1)), 1 / (9 * np.maximum(misses, 0.5))
    spread = z * np.sqrt(a * (1 - b) ** 2 + b * (1 - a) ** 2 - a * b * z**2)
    root = np.maximum((1 - b) ** 2 - b * z**2, 0) / ((1 - a) * (1 - b) + spread)
    return 1 / (1 + misses / (hits + 1) * root**3)


def _apportion(shares: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Whole numbers that add up to each group's total. Remainders carry over, to keep each label's sum."""
    exact = shares / shares.sum(axis=1, keepdims=True) * totals
    whole, owed = np.floor(exact), np.zeros(shares.shape[1])
    for group, spare in enumerate((totals[:, 0] - whole.sum(axis=1)).astype(int)):
        remainder = exact[group] - whole[group]
        owed += remainder
        chosen = np.argsort(np.where(remainder > 1e-6, -owed, np.inf), kind="stable")[:spare]
        whole[group, chosen] += 1
        owed[chosen] -= 1
    return whole


def _triples(
    estimate: np.ndarray, low: np.ndarray, high: np.ndarray, known: np.ndarray, unknown: np.ndarray
) -> np.ndarray:
    ends = [estimate, np.minimum(np.floor(low + 1e-6), estimate), np.maximum(np.ceil(high - 1e-6), estimate)]
    return np.stack(np.clip(ends, known, known + unknown), axis=-1).astype(int)
