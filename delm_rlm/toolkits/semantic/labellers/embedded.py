"""The embedded labeller: sentence embeddings, compared with descriptions or fitted to examples."""

import asyncio
import hashlib
import json
import os
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.util import find_spec
from itertools import islice, product
from pathlib import Path
from typing import Any

import numpy as np

from delm_rlm.errors import InputError, MissingExtra
from delm_rlm.toolkits.semantic.intervals import true_count_ranges
from delm_rlm.toolkits.semantic.labellers import Labeller, Order

METHOD = 1  # raise it with any change here that alters a label, so that stored ones are not reused
DEFAULT_EMBEDDER = "Xenova/all-MiniLM-L6-v2"
TOKENIZER_FILES = ("tokenizer.json",)
MODEL_FILES = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
PIECE_TOKENS = 126  # with its two markers, the length that small sentence embedders are trained on
PASSAGES, PASSAGE_CHARS = 20, 500  # the most that is read of one text
CLOSE_SIMILARITY = 0.02  # a smaller lead over the runner-up is too close to call
CLOSE_LOG_ODDS = 0.4
MIN_EXAMPLES = 3
FOLDS = 5
_ROWS_AT_ONCE = 1000


@dataclass(frozen=True)
class Calibration:
    accuracy: float  # cross-validated on the examples, unsure ones included
    ranges: dict[str, tuple[int, int]]  # each label's true count, at 95%


class EmbeddedLabeller(Labeller):
    """`labels` maps each label to its description, or to "". `examples` are (text, label) pairs."""

    def __init__(
        self, labels: dict[str, str], *, embedder: str | None = None, examples: Sequence[tuple[str, str]] = ()
    ) -> None:
        modules = ["huggingface_hub", "onnxruntime", "tokenizers"] + (["sklearn"] if examples else [])
        if not all(map(find_spec, modules)):
            raise MissingExtra("local", "The local model")
        if len(labels) < 2:
            raise InputError("The local model chooses between labels, so it needs at least two.")
        self._labels = dict(sorted(labels.items()))
        self._examples = _usable_examples(examples, labels) if examples else []
        self._embedder = _Embedder(embedder or DEFAULT_EMBEDDER)
        self._lock = threading.Lock()
        recipe = [METHOD, self._embedder.identity(), self._labels, self._examples]
        self._name = f"local:{self._embedder.title}:{_digest(recipe)[:16]}"

    @property
    def name(self) -> str:
        return self._name

    async def judge(self, order: Order) -> None:
        rows = iter(order.rows)
        while chunk := list(dict(islice(rows, _ROWS_AT_ONCE)).items()):
            readings = await asyncio.to_thread(self.label, [text for _, text in chunk])
            order.keep(list(zip(chunk, readings, strict=True)))

    def label(self, texts: Sequence[str]) -> list[tuple[str, bool]]:
        """Each text's best label, and whether the runner-up is too close to call."""
        if not len(texts):
            return []
        with self._lock:  # one batch already takes every core, and the model should load once
            vectors = self._features(texts) if self._examples else self._embedder.embed(texts)
            if self._examples:
                best, close = _choose(self._classifier.predict_log_proba(vectors), CLOSE_LOG_ODDS)
            else:
                best, close = _choose(vectors @ self._description_vectors.T, CLOSE_SIMILARITY)
        names = list(self._labels)
        return [(names[index], bool(unsure)) for index, unsure in zip(best, close, strict=True)]

    def calibration(self, counts: dict[str, int], unsure: int) -> Calibration | None:
        """What the examples say about the true counts, given the sure `counts`. None without examples.

        The examples may come in any mix of labels, but each label's must be typical of its rows.
        """
        if not self._examples:
            return None
        with self._lock:
            best, close = self._held_out
        size = len(self._labels)
        outcomes = np.zeros((size, size + 1))
        np.add.at(outcomes, (self._example_labels, np.where(close, size, best)), 1)
        ranges = true_count_ranges(
            outcomes, np.array([counts.get(name, 0) for name in self._labels] + [unsure])
        )
        return Calibration(
            float(np.mean(best == self._example_labels)), dict(zip(self._labels, ranges, strict=True))
        )

    def _features(self, texts: Sequence[str]) -> np.ndarray:
        """Meaning, and spelling too: embeddings blur the digits, codes and symbols that mark some labels."""
        from sklearn.feature_extraction.text import HashingVectorizer

        spelling = HashingVectorizer(
            analyzer="char_wb", ngram_range=(1, 3), n_features=2048, binary=True, alternate_sign=False
        )
        return np.hstack([self._embedder.embed(texts), spelling.transform(map(_excerpt, texts)).toarray()])

    @cached_property
    def _description_vectors(self) -> np.ndarray:
        names = [name.replace("_", " ") for name in self._labels]
        described = zip(names, self._labels.values(), strict=True)
        return self._embedder.embed([f"{name}: {text}" if text else name for name, text in described])

    @cached_property
    def _example_vectors(self) -> np.ndarray:
        return self._features([text for text, _ in self._examples])

    @cached_property
    def _example_labels(self) -> np.ndarray:
        return np.unique([label for _, label in self._examples], return_inverse=True)[1]

    @cached_property
    def _classifier(self) -> Any:
        return _fit(self._example_vectors, self._example_labels)

    @cached_property
    def _held_out(self) -> tuple[np.ndarray, np.ndarray]:
        """The choice for each example by a classifier that has not seen it."""
        vectors, labels = self._example_vectors, self._example_labels
        folds = np.arange(len(labels)) % FOLDS  # examples are sorted by label, so each fold gets its share
        scores = np.empty((len(labels), len(self._labels)))
        for fold in np.unique(folds):
            held = folds == fold
            scores[held] = _fit(vectors[~held], labels[~held]).predict_log_proba(vectors[held])
        return _choose(scores, CLOSE_LOG_ODDS)


def _usable_examples(examples: Sequence[tuple[str, str]], labels: dict[str, str]) -> list[tuple[str, str]]:
    """Distinct examples in a fixed order. A repeat would flatter the cross-validation."""
    distinct = {(text.strip(), label) for text, label in examples if text.strip()}
    counts = Counter(label for _, label in distinct)
    if short := [f"{label!r} has {counts[label]}" for label in labels if counts[label] < MIN_EXAMPLES]:
        raise InputError(f"Each label needs at least {MIN_EXAMPLES} different examples: {', '.join(short)}.")
    return sorted(distinct, key=lambda example: (example[1], _digest(example)))


def _excerpt(text: str) -> str:
    if len(text) <= PASSAGES * PASSAGE_CHARS:
        return text
    starts = np.linspace(0, len(text) - PASSAGE_CHARS, PASSAGES, dtype=int)
    return " ".join(text[start : start + PASSAGE_CHARS] for start in starts)


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def _fit(vectors: np.ndarray, labels: np.ndarray) -> Any:
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(C=10, class_weight="balanced", max_iter=1000).fit(vectors, labels)


def _choose(scores: np.ndarray, margin: float) -> tuple[np.ndarray, np.ndarray]:
    ranked = np.sort(scores)
    return scores.argmax(axis=1), ranked[:, -1] - ranked[:, -2] < margin


def _encoder(path: Path) -> Callable[[str], Any]:
    """It neither pads nor cuts, and takes a "[SEP]" in a text for plain text."""
    from tokenizers import Tokenizer

    tokenizer: Any = Tokenizer.from_file(str(path))
    if hasattr(tokenizer, "compile"):  # from tokenizers 1.0
        return partial(tokenizer.compile().encode, padding=None, truncation=None, encode_special_tokens=True)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = True
    return tokenizer.encode


class _Embedder:
    """A mean-pooled ONNX sentence embedder, from a folder or the Hugging Face hub."""

    def __init__(self, source: str) -> None:
        self._source = source
        folder = Path(source).expanduser()
        self._folder = folder if folder.is_dir() else None
        self.title = folder.resolve().name if self._folder else source

    def identity(self) -> list[str]:
        if not self._folder:
            return [self._source]
        digests = []
        for names in (TOKENIZER_FILES, MODEL_FILES):
            with self._find(names).open("rb") as file:
                digests.append(hashlib.file_digest(file, "sha256").hexdigest())
        return digests

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        # One text a call: an int8 model scales by the whole batch, so neighbours would change a result.
        encode, session = self._model
        wanted = [entry.name for entry in session.get_inputs()]

        def embed_one(text: str) -> np.ndarray:
            first, *body, last = encode(_excerpt(text)).ids
            total = np.zeros(1)
            for piece in np.array_split(body, max(1, -(-len(body) // PIECE_TOKENS))):
                ids = np.array([[first, *piece, last]], dtype=np.int64)
                feed = {
                    "input_ids": ids,
                    "attention_mask": np.ones_like(ids),
                    "token_type_ids": np.zeros_like(ids),
                }
                total = total + session.run(None, {name: feed[name] for name in wanted})[0][0].sum(axis=0)
            return total / np.linalg.norm(total)

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return np.array(list(pool.map(embed_one, texts)))

    @cached_property
    def _model(self) -> tuple[Any, Any]:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # its official builds report usage otherwise
        import onnxruntime

        tokenizer, model = self._find(TOKENIZER_FILES), self._find(MODEL_FILES)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        try:
            session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
            return _encoder(tokenizer), session
        except Exception as error:  # neither library has a narrower base class
            raise InputError(f"The embedder {self._source} cannot be loaded: {error}") from error

    def _find(self, names: Sequence[str]) -> Path:
        """The first of these files that the embedder has."""
        if self._folder:
            for name in names:
                if (self._folder / name).is_file():
                    return self._folder / name
            raise InputError(f"The embedder folder {self._source} has no {' or '.join(names)}.")

        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        failure = None
        # The cache is asked directly, as a download goes online even with `local_files_only`.
        for fetch, name in product((try_to_load_from_cache, hf_hub_download), names):
            try:
                if isinstance(path := fetch(self._source, name), str):
                    return Path(path)
            except Exception as error:  # the hub's errors and its HTTP client's share no base class
                failure = error
        raise InputError(
            f"The embedder {self._source} is not a folder, and its {names[0]} could not be downloaded from "
            "the Hugging Face hub. Check the name and the connection; it must be an ONNX model."
        ) from failure
