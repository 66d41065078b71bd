"""What a call of `tally` and its kin orders: its plan, and who labels the rows by which codebook."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from delm_rlm.engine import Engine
from delm_rlm.errors import InputError
from delm_rlm.inputs import Source
from delm_rlm.settings import LOCAL
from delm_rlm.tally.plan import Plan
from delm_rlm.toolkits.semantic.codebook import Codebook
from delm_rlm.toolkits.semantic.label_files import LabelFile
from delm_rlm.toolkits.semantic.labellers.embedded import MIN_EXAMPLES, EmbeddedLabeller


@dataclass(frozen=True)
class Order:
    plan: Plan
    codebook: Codebook | None = None
    local: EmbeddedLabeller | None = None
    notice: str = ""

    @staticmethod
    def checked(
        engine: Engine,
        book: Codebook | None,
        examples: Source | None,
        planned: Callable[[Codebook | None], Plan],
    ) -> "Order":
        """Examples alone give the labels too."""
        file, settings = None if examples is None else LabelFile.read(examples), engine.settings
        plan = planned(book := book or (Codebook(file.labels()) if file else None))
        if book and file:
            book = book.with_examples(file.pairs(plan.texts, book.order))
        if not book or LOCAL not in (settings.model, settings.sub_model):
            return Order(replace(plan, definition=book.for_a_language_model() if book else None), book)
        if book.kind != "labels" or (book.instruction and not book.path) or plan.sampled or plan.neighbours:
            raise InputError(
                "The local model only matches rows to the labels' descriptions or examples. "
                "It cannot extract, follow an instruction or take --tolerance or --neighbours: "
                "name a language model."
            )
        shown, unread = book.definition.examples, ["instruction"] * bool(book.instruction)
        if shown and not file and any(len(shown.get(label, ())) < MIN_EXAMPLES for label in book.order):
            shown, unread = {}, [*unread, f"examples, of which it needs {MIN_EXAMPLES} for each label"]
        pairs = [(text, label) for label, texts in shown.items() for text in texts]
        local = EmbeddedLabeller(book.definition.terms, embedder=settings.embedder, examples=pairs)
        notice = f"The local model does not read the codebook's {' or '.join(unread)}." * bool(unread)
        plain = Codebook(book.labels).definition
        whole = None if plain == book.definition else book.definition.spec
        return Order(replace(plan, definition=plain, codebook=whole), book, local, notice)

    def models(self, engine: Engine) -> tuple[str, str]:
        if self.local:
            return self.local.name, self.local.name
        return engine.model_names() if self.plan.definition else ("", "")
