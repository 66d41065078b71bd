"""A codebook: a definition that the user keeps in a TOML file, and edits."""

import tomllib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import BaseModel, ValidationError

from delm_rlm.errors import InputError
from delm_rlm.inputs.text import open_text, to_utf8
from delm_rlm.toolkits.semantic import operators
from delm_rlm.toolkits.semantic.definition import Definition, flatten
from delm_rlm.values import shorten

MOST_BYTES = 10 * 2**20
Terms = Sequence[str] | Mapping[str, Any]


class _File(BaseModel, extra="allow"):
    """Its one other key is an operator's kind, such as `labels`."""

    __pydantic_extra__: dict[str, dict[str, str] | list[str]]
    instruction: str = ""
    examples: dict[str, list[str] | str] = {}


@dataclass(frozen=True)
class Codebook:
    labels: Terms
    """With their descriptions, in the user's order. For `extract`, the fields."""
    instruction: str = ""
    examples: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Texts, by the label that the user gives them."""
    kind: str = "labels"
    path: Path | None = field(default=None, compare=False)

    @cached_property
    def definition(self) -> Definition:
        return operators.define(self.kind, self.labels, self.instruction, self.examples).definition

    @property
    def order(self) -> list[str]:
        return list(map(flatten, self.labels))

    def for_a_language_model(self) -> Definition:
        """Its examples are then the user's word on those rows, so no two may disagree."""
        texts = Counter(text for own in self.definition.examples.values() for text in own)
        for text, times in texts.most_common(1):
            if times > 1:
                raise InputError(f"The example {shorten(text, 80)!r} has two labels. Keep one.")
        return self.definition

    @staticmethod
    def of(definition: Definition, order: Sequence[str] = ()) -> "Codebook":
        terms = {name: definition.terms[name] for name in order or definition.terms}
        return Codebook(terms, definition.instruction, definition.examples, definition.kind)

    @staticmethod
    def read(path: str | PathLike[str]) -> "Codebook":
        path = Path(path).expanduser()
        try:
            if path.stat().st_size > MOST_BYTES:
                raise InputError(f"it is over {MOST_BYTES >> 20} MB.")
            book = _from_toml(tomllib.loads(open_text(to_utf8(path.read_bytes(), path.name)).read()))
            book.definition  # noqa: B018  (so that a fault in it is told with the file's name)
        except (OSError, tomllib.TOMLDecodeError, InputError) as error:
            hint = ' A label is a line such as billing = "charges", and a name with a space needs quotes too.'
            problem = getattr(error, "strerror", None) or error
            is_syntax = isinstance(error, tomllib.TOMLDecodeError)
            raise InputError(
                f"Cannot use the codebook {path}: {str(problem).rstrip('.')}.{hint * is_syntax}"
            ) from None
        return replace(book, path=path)

    def with_examples(self, pairs: Iterable[tuple[str, str]]) -> "Codebook":
        """Each is a text and its label."""
        examples = {label: list(texts) for label, texts in self.examples.items()}
        for text, label in pairs:
            examples.setdefault(label, []).append(text)
        return replace(self, examples=examples)

    def save(self, path: str | PathLike[str]) -> "Codebook":
        """It never writes over another codebook, which may hold the user's edits."""
        path, definition = check_target(path), self.definition
        if path.exists() and Codebook.read(path).definition != definition:
            raise InputError(f"{path} holds another codebook, and is not written over. Name another file.")
        parts = {
            "instruction": definition.instruction,
            self.kind: {name: definition.terms[name] for name in self.order},
        }
        try:
            if not path.exists():
                examples = {"examples": definition.examples} if definition.examples else {}
                path.write_text(tomli_w.dumps(parts | examples), encoding="utf-8")
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}.") from None
        return replace(self, path=path)


Given = Codebook | str | PathLike[str]


def check_target(path: str | PathLike[str]) -> Path:
    path = Path(path).expanduser()
    if path.suffix.lower() != ".toml":
        raise InputError(f"Cannot write {path}: a codebook's name ends in .toml.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {path.parent} does not exist.")
    return path


def opened(codebook: Given) -> Codebook:
    if not isinstance(codebook, Codebook | str | PathLike):
        raise InputError(f"`codebook` is a path or a Codebook, not a {type(codebook).__name__}.")
    return codebook if isinstance(codebook, Codebook) else Codebook.read(codebook)


def chosen(kind: str, terms: Terms | None, instruction: str, codebook: Given | None) -> Codebook | None:
    """The one definition that a call's options give, if any."""
    if codebook is None:
        if instruction and terms is None:
            raise InputError("An instruction needs labels to choose from.")
        return None if terms is None else Codebook(terms, instruction, kind=kind)
    if terms is not None or instruction:
        raise InputError(f"A codebook has its own {kind} and instruction. Give it or them, not both.")
    if (book := opened(codebook)).kind != kind:
        raise InputError(f"This needs a codebook of {kind}, and that one has {book.kind}.")
    return book


def _from_toml(data: dict[str, Any]) -> Codebook:
    kinds = [key for key in data if key not in _File.model_fields]
    if len(kinds) != 1 or kinds[0] not in operators.installed():
        found = f", and has {', '.join(map(repr, kinds))}" * bool(kinds)
        raise InputError(
            f"beside `instruction` and [examples], it needs one table, [labels] or [fields]{found}."
        )
    try:
        file = _File.model_validate(data)
    except ValidationError as error:
        place = error.errors()[0]["loc"]
        key = " ".join([f"[{place[0]}]", *(str(part) for part in place[1:] if "[" not in str(part))][:2])
        raise InputError(f"{key} must be text in quotes, and examples a list of such texts.") from None
    terms = data[kinds[0]]
    if "instruction" not in data and "instruction" in (name.casefold().removesuffix("s") for name in terms):
        raise InputError(
            f'`instruction` belongs above [{kinds[0]}]. If it is a label, put instruction = "" there.'
        )
    examples = {label: [texts] if isinstance(texts, str) else texts for label, texts in file.examples.items()}
    return Codebook(terms, file.instruction, examples, kinds[0])
