"""The user's checks of a model's labels: drawing rows, keeping which were labelled, and what they show."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from delm_rlm.core.board import Board
from delm_rlm.core.board.premises import UNLESS_FRESH
from delm_rlm.core.board.store import Store
from delm_rlm.toolkits.semantic import bias
from delm_rlm.toolkits.semantic.audits import FEWEST_TO_REPORT
from delm_rlm.toolkits.semantic.definition import Definition
from delm_rlm.toolkits.semantic.evidence import BLANK, Scope
from delm_rlm.toolkits.semantic.judgements import USER, Judgements, by_id
from delm_rlm.toolkits.semantic.texts import NUMBER, Row, numbers_of

MOST_EXAMPLES = 3
_OWN = f"FROM checks WHERE definition = :definition AND model = :model AND {UNLESS_FRESH}"
_BOUNDS = ("estimate", "low", "high")


@dataclass(frozen=True)
class Groups:
    places: "pd.Series[int]"
    """Each row's group, on its position in the input. A row may be in several."""
    sizes: np.ndarray
    """The rows of each that have a label or, if only a sample was labelled, a text."""


class Drawn(NamedTuple):
    position: int
    row: Row
    before: str
    after: str
    """The lines that the model read with it."""


@dataclass(frozen=True)
class _Check:
    id: int
    population: np.ndarray
    """Without the rows that the user had labelled before, which need no estimate."""
    drawn: np.ndarray
    """Empty if the rows were not drawn at random."""
    labelled: np.ndarray

    @property
    def sample(self) -> np.ndarray:
        """The drawn rows up to the last that was labelled. Any such start of a draw is a random sample."""
        drawn = self.drawn if len(self.drawn) else self.labelled
        return drawn[: np.flatnonzero(np.isin(drawn, self.labelled)).max(initial=-1) + 1]


def run_that_drew(store: Store, definition: str, keys: Collection[bytes]) -> str | None:
    """`definition` is the start of an id."""
    query = "SELECT run, drawn FROM checks WHERE instr(definition, ?) = 1 ORDER BY id DESC"
    draws = store.run(query, [definition]) if definition and keys else ()
    return next(
        (run for run, drawn in draws if np.isin(numbers_of(keys), np.frombuffer(drawn, NUMBER)).all()), None
    )


class Checks:
    """Of the rows that one result had judged under one definition."""

    def __init__(self, board: Board, definition: Definition, scope: Scope) -> None:
        self.board, self.definition, self._scope = board, definition, scope
        self._key = board.run.scope | {"definition": definition.id, "model": board.run.settings.sub}
        self._is_judged, self._names = scope.judgements > BLANK, list(definition.terms)
        self._read: dict[int, np.ndarray] = {}

    @cached_property
    def judgements(self) -> Judgements:
        return Judgements(self.board, self.definition.id).caught_up()

    @cached_property
    def _texts(self) -> tuple[np.ndarray, list[bytes], np.ndarray]:
        """The distinct judgements' ids and keys, and which of them each judged row has."""
        ids, places = np.unique(self._scope.judgements[self._is_judged], return_inverse=True)
        return ids, [row["text_hash"] for row in by_id(self.board.store, ids)], places

    @cached_property
    def _numbers(self) -> np.ndarray:
        return numbers_of(self._texts[1])[self._texts[2]]

    def _labels(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """By judged row: the model's label, its doubt, and the user's label. -1 stands for no label."""
        codes, stored = {name: code for code, name in enumerate(self._names)}, self.judgements.caught_up()
        if stored.newest not in self._read:
            self._read = {stored.newest: np.zeros((len(self._texts[1]), 3), int)}
            for row, key in zip(self._read[stored.newest], self._texts[1], strict=True):
                said, doubt = stored.by_model(key) or ("", False)
                row[:] = codes.get(said, -1), doubt, codes.get(stored.by(USER, key) or "", -1)
        labels, doubtful, truth = self._read[stored.newest][self._texts[2]].T
        return labels, doubtful.astype(bool), truth

    def rows(self, chosen: np.ndarray | None = None) -> list[tuple[int, Row]]:
        """Positions in the input, with texts: of the judged rows at these places, or of all."""
        ids, _, places = self._texts
        chosen = np.unique(places, return_index=True)[1] if chosen is None else chosen
        texts = ((row["text_hash"], row["text"]) for row in by_id(self.board.store, ids[places[chosen]]))
        return list(zip(self._scope.rows[self._is_judged][chosen].tolist(), texts, strict=True))

    def _stored(self) -> list[_Check]:
        query = f"SELECT id, population, drawn, labelled {_OWN} ORDER BY id DESC"
        rows = self.board.store.run(query, self._key)
        return [_Check(number, *(np.frombuffer(part, NUMBER) for part in parts)) for number, *parts in rows]

    def exist(self) -> bool:
        return bool(self.board.store.scalar(f"SELECT 1 {_OWN} AND length(labelled)", self._key))

    def counts(self) -> dict[str, int]:
        """By the model's labels, or the user's where it gave none."""
        said, _, truth = self._labels()
        sizes = np.bincount(np.where(said < 0, truth, said), minlength=len(self._names))
        return dict(zip(self._names, sizes.tolist(), strict=True))

    def _add(self, population: np.ndarray, drawn: np.ndarray, labelled: np.ndarray) -> None:
        parts = {"population": population, "drawn": drawn, "labelled": labelled}
        self.board.store.insert(
            "checks",
            **{name: self._key[name] for name in ("run", "workspace", "definition", "model")},
            **{name: part.astype(NUMBER).tobytes() for name, part in parts.items()},
        )

    def draw(self, size: int) -> list[Drawn]:
        """So many texts that the user has not labelled. A later draw goes on in the same order."""
        (said, doubtful, truth), numbers, stored = self._labels(), self._numbers, self._stored()
        copies = pd.Series(numbers).groupby(numbers).cumcount()
        seeds = pd.DataFrame({0: numbers, 1: copies, 2: f"{self.definition.id} {self._key['model']}"})
        order = pd.util.hash_pandas_object(seeds, index=False).to_numpy() / 2**64
        begun = np.concatenate([numbers[:0], *(each.population for each in stored if len(each.labelled))])
        frame = np.flatnonzero((said >= 0) & ((truth < 0) | np.isin(numbers, begun)))
        ranked = frame[bias.draw(said[frame], doubtful[frame], order[frame], len(frame))]
        new = np.flatnonzero((truth[ranked] < 0) & ~pd.Series(numbers[ranked]).duplicated().to_numpy())[:size]
        population, drawn = (
            np.sort(numbers[ranked]),
            numbers[ranked[: new[-1] + 1 if len(new) == size else None]],
        )
        same = (
            c.id
            for c in stored
            if np.array_equal(c.drawn, drawn) and np.array_equal(c.population, population)
        )
        if earlier := next(same, None):
            self.board.store.run("UPDATE checks SET run = ? WHERE id = ?", [self.board.run.id, earlier])
        else:
            self._add(population, drawn, drawn[:0] if len(new) else drawn)
        return [
            Drawn(
                *row,
                self._lines(at - self._scope.neighbours, at),
                self._lines(at + 1, at + 1 + self._scope.neighbours),
            )
            for at, row in zip(ranked[new], self.rows(ranked[new]), strict=True)
        ]

    def _lines(self, start: int, stop: int) -> str:
        places = np.arange(max(0, start), min(stop, len(self._numbers)))
        return "\n".join(text for _, (_, text) in self.rows(places)) if len(places) else ""

    def note_labelled(self, keys: Collection[bytes], is_blind: bool) -> None:
        """They are a random sample only if one draw holds them all."""
        numbers = numbers_of(keys)
        draws = (each for each in self._stored() if is_blind)
        if check := next((each for each in draws if np.isin(numbers, each.drawn).all()), None):
            labelled = np.union1d(check.labelled, numbers).astype(NUMBER).tobytes()
            self.board.store.run("UPDATE checks SET labelled = ? WHERE id = ?", [labelled, check.id])
        else:
            self._add(np.arange(0), np.arange(0), numbers)

    def summary(
        self, groups: Groups | None = None, latest: Collection[bytes] = (), fewest: int = FEWEST_TO_REPORT
    ) -> dict[str, Any] | None:
        """What the best check says of these rows, or the one that has the `latest` labels."""
        (said, doubtful, truth), numbers = self._labels(), self._numbers
        is_first = ~pd.Series(numbers).duplicated().to_numpy()

        def compared(check: _Check) -> np.ndarray:
            return np.flatnonzero(is_first & np.isin(numbers, check.sample) & (truth >= 0) & (said >= 0))

        def rank(check: _Check) -> tuple[bool, bool, int]:
            is_latest = len(latest) > 0 and np.isin(numbers_of(latest), check.labelled).all()
            covers = (
                len(check.drawn) > 0 and (np.isin(numbers, check.population) | (truth >= 0)).mean() >= 0.5
            )
            return bool(is_latest), bool(covers), len(compared(check))

        if not (
            check := max(
                (each for each in self._stored() if len(compared(each)) >= fewest), key=rank, default=None
            )
        ):
            return None
        firsts, covers, is_outside = compared(check), rank(check)[1], ~np.isin(numbers, check.population)
        found = {
            "definition": self.definition.name,
            "checked": len(firsts),
            "skipped": int(np.count_nonzero(is_first & np.isin(numbers, check.sample) & (truth < 0))),
            "random": len(check.drawn) > 0,
            "accuracy": float(np.mean(said[firsts] == truth[firsts])),
            "accuracy_range": None,
            "counts": None,
            "groups": [],
            "newer_rows": int(np.count_nonzero(is_outside & (truth < 0))) * covers,
        } | self._confusions(firsts[said[firsts] != truth[firsts]], said, truth)
        # An `ask` may have sampled each of its groups at another rate, which only its code knows.
        if covers and (groups or not self._scope.sampled):
            times = pd.Series(check.sample).value_counts()
            copies = pd.Series(check.population[np.isin(check.population, check.sample)]).value_counts()
            weights = (times / copies).reindex(numbers).fillna(0).to_numpy() * (truth >= 0)
            is_known = (truth >= 0) & (is_outside | (said < 0))
            found |= self._corrected([said, doubtful, weights, truth], is_known, groups)
        return found

    def _confusions(self, wrong: np.ndarray, said: np.ndarray, truth: np.ndarray) -> dict[str, Any]:
        """By the model's label, then the user's."""
        texts: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for at, (_, (_, text)) in zip(wrong, self.rows(wrong), strict=True):
            texts[self._names[said[at]]][self._names[truth[at]]].append(text)
        return {
            name: {model: {user: made(rows) for user, rows in own.items()} for model, own in texts.items()}
            for name, made in (("confusion", len), ("examples", lambda rows: rows[:MOST_EXAMPLES]))
        }

    def _corrected(
        self, columns: list[np.ndarray], is_known: np.ndarray, groups: Groups | None
    ) -> dict[str, Any]:
        """The rows that are known were not drawn from, so they are added as they are."""
        said, _, _, truth = columns

        def within(at: np.ndarray, places: np.ndarray, sizes: np.ndarray) -> bias.Corrected:
            apart, known = is_known[at], np.zeros((len(sizes), len(self._names)), int)
            np.add.at(known, (places[apart], truth[at[apart]]), 1)
            rest = sizes - known.sum(axis=1)
            own_said, doubtful, weights, own_truth = (column[at[~apart]] for column in columns)
            found = bias.corrected(
                own_said, doubtful, weights, own_truth, places[~apart], rest, len(self._names)
            )
            are_right = (said == truth)[at[apart & (said[at] >= 0)]]
            share, low, high = (
                (np.array(found.accuracy) * rest.sum() + are_right.sum()) / (rest.sum() + len(are_right))
            ).tolist()
            return bias.Corrected(
                (share, low, high),
                found.counts + known.sum(axis=0)[:, None],
                found.by_group + known[..., None],
            )

        def named(counts: np.ndarray) -> dict[str, dict[str, int]]:
            bounds = (dict(zip(_BOUNDS, each, strict=True)) for each in counts.tolist())
            return dict(zip(self._names, bounds, strict=True))

        parts, everything = None, np.arange(len(said))
        if groups:
            at = pd.Index(self._scope.rows[self._is_judged]).get_indexer(groups.places.index)
            parts = within(at[at >= 0], groups.places.to_numpy()[at >= 0], groups.sizes)
        # The totals are the same however the rows are grouped, unless the groups were sampled.
        whole = (
            parts
            if parts and self._scope.sampled
            else within(everything, everything * 0, np.array([len(said)]))
        )
        return {
            "accuracy": whole.accuracy[0],
            "accuracy_range": list(whole.accuracy[1:]),
            "counts": named(whole.counts),
            "groups": [{"counts": named(each)} for each in parts.by_group] if parts else [],
        }
