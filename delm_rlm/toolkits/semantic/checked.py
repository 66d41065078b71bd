"""The user's checks of a model's labels: drawing rows, keeping which were labelled, and what they show."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from delm_rlm.core.board import Board
from delm_rlm.core.board.premises import UNLESS_FRESH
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
    sizes: np.ndarray | None = None
    """The rows of each that have text, if only a sample of them was labelled."""


@dataclass(frozen=True)
class _Check:
    id: int
    population: np.ndarray
    drawn: np.ndarray
    """Empty if the rows were not drawn at random."""
    labelled: np.ndarray

    @property
    def sample(self) -> np.ndarray:
        """The drawn rows up to the last that was labelled. Any such start of a draw is a random sample."""
        drawn = self.drawn if len(self.drawn) else self.labelled
        return drawn[: np.flatnonzero(np.isin(drawn, self.labelled)).max(initial=-1) + 1]


class Checks:
    """Of the rows that one result had judged under one definition."""

    def __init__(self, board: Board, definition: Definition, scope: Scope) -> None:
        self.board, self.definition, self._scope = board, definition, scope
        self._key = board.run.scope | {"definition": definition.id, "model": board.run.settings.sub}
        self._is_judged, self._names = scope.judgements > BLANK, list(definition.terms)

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
        """By judged row: the model's label, its doubt, and the user's label or -1."""
        codes, stored = {name: code for code, name in enumerate(self._names)}, self.judgements.caught_up()
        found = np.zeros((len(self._texts[1]), 3), int)
        for at, key in enumerate(self._texts[1]):
            truth = stored.by(USER, key) or ""
            said, doubt = stored.by_model(key) or (truth, False)
            found[at] = codes[said], doubt, codes.get(truth, -1)
        said, doubtful, truth = found[self._texts[2]].T
        return said, doubtful.astype(bool), truth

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
        """By the model's labels."""
        return dict(
            zip(self._names, np.bincount(self._labels()[0], minlength=len(self._names)).tolist(), strict=True)
        )

    def _add(self, population: np.ndarray, drawn: np.ndarray, labelled: np.ndarray) -> None:
        parts = {"population": population, "drawn": drawn, "labelled": labelled}
        self.board.store.insert(
            "checks",
            **{name: self._key[name] for name in ("run", "workspace", "definition", "model")},
            **{name: part.astype(NUMBER).tobytes() for name, part in parts.items()},
        )

    def draw(self, size: int) -> list[tuple[int, Row]]:
        """So many texts that the user has not labelled. A later draw goes on in the same order."""
        (said, doubtful, truth), numbers = self._labels(), self._numbers
        copies = pd.Series(numbers).groupby(numbers).cumcount()
        order = pd.util.hash_pandas_object(
            pd.DataFrame({0: numbers, 1: copies, 2: self.definition.id}), index=False
        )
        ranked = bias.draw(said, doubtful, order.to_numpy() / 2**64, len(numbers))
        is_new = (truth[ranked] < 0) & ~pd.Series(numbers[ranked]).duplicated().to_numpy()
        new = np.flatnonzero(is_new)[:size]
        population, drawn = np.sort(numbers), numbers[ranked[: new[-1] + 1 if len(new) == size else None]]
        if not any(
            np.array_equal(c.drawn, drawn) and np.array_equal(c.population, population)
            for c in self._stored()
        ):
            self._add(population, drawn, np.arange(0) if len(new) else drawn)
        return self.rows(ranked[new])

    def note_labelled(self, keys: Collection[bytes], is_blind: bool) -> None:
        """They are a random sample only if one draw holds them all."""
        numbers = numbers_of(keys)
        draws = (each for each in self._stored() if is_blind)
        if check := next((each for each in draws if np.isin(numbers, each.drawn).all()), None):
            labelled = np.union1d(check.labelled, numbers).astype(NUMBER).tobytes()
            self.board.store.run("UPDATE checks SET labelled = ? WHERE id = ?", [labelled, check.id])
        else:
            self._add(np.arange(0), np.arange(0), numbers)

    def summary(self, groups: Groups | None = None, latest: Collection[bytes] = ()) -> dict[str, Any] | None:
        """What the best check says of these rows, or the one that has the `latest` labels."""
        candidates = []
        for check in (each for each in self._stored() if len(each.labelled)):
            size = np.count_nonzero(np.isin(np.unique(check.sample), self._numbers))
            is_random = np.isin(self._numbers, check.population).mean() >= 0.5
            is_latest = len(latest) > 0 and np.isin(numbers_of(latest), check.labelled).all()
            if size >= FEWEST_TO_REPORT or is_latest:
                candidates.append(((is_latest, is_random, size), check))
        if not candidates:
            return None
        (_, is_random, _), check = max(candidates, key=lambda each: each[0])
        said, doubtful, truth = self._labels()
        is_drawn = np.isin(self._numbers, check.sample)
        firsts = np.flatnonzero(is_drawn & (truth >= 0) & ~pd.Series(self._numbers).duplicated().to_numpy())
        found = {
            "definition": self.definition.name,
            "checked": len(firsts),
            "skipped": len(np.unique(self._numbers[is_drawn & (truth < 0)])),
            "random": bool(is_random),
            "accuracy": float(np.mean(said[firsts] == truth[firsts])),
            "accuracy_range": None,
            "counts": None,
            "groups": [],
            "newer_rows": int(np.count_nonzero(~np.isin(self._numbers, check.population)))
            if is_random
            else 0,
        } | self._confusions(firsts[said[firsts] != truth[firsts]], said, truth)
        # An `ask` may have sampled each of its groups at another rate, which only its code knows.
        if is_random and (groups or not self._scope.sampled):
            times, copies = (
                pd.Series(each).value_counts()
                for each in (check.sample, check.population[np.isin(check.population, check.sample)])
            )
            weights = (times / copies).reindex(self._numbers).fillna(0).to_numpy() * (truth >= 0)
            found |= self._corrected([said, doubtful, weights, truth], groups)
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

    def _corrected(self, columns: list[np.ndarray], groups: Groups | None) -> dict[str, Any]:
        def within(at: np.ndarray, places: np.ndarray, sizes: np.ndarray | None) -> bias.Corrected:
            sizes = np.bincount(places) if sizes is None else sizes
            said, doubtful, weights, truth = (column[at] for column in columns)
            return bias.corrected(said, doubtful, weights, truth, places, sizes, len(self._names))

        def named(counts: np.ndarray) -> dict[str, dict[str, int]]:
            return {
                n: dict(zip(_BOUNDS, each, strict=True))
                for n, each in zip(self._names, counts.tolist(), strict=True)
            }

        everything = np.arange(len(columns[0]))
        whole = parts = None
        if groups:
            at = pd.Index(self._scope.rows[self._is_judged]).get_indexer(groups.places.index)
            parts = within(at[at >= 0], groups.places.to_numpy()[at >= 0], groups.sizes)
            whole = parts if groups.places.index.is_unique else None
        whole = whole or within(everything, np.zeros_like(everything), None)
        return {
            "accuracy": whole.accuracy[0],
            "accuracy_range": list(whole.accuracy[1:]),
            "counts": named(whole.counts),
            "groups": [{"counts": named(each)} for each in parts.by_group] if parts else [],
        }
