"""The definitions that peers are told of, and the one that a call of theirs means."""

from functools import cached_property

from delm_sandbox import CallError

from delm_rlm.core.board.view import Line
from delm_rlm.core.run import Run
from delm_rlm.core.trace import Trace
from delm_rlm.toolkits.semantic import operators
from delm_rlm.toolkits.semantic.borrowed import borrowed, found_in
from delm_rlm.toolkits.semantic.definition import Definition
from delm_rlm.toolkits.semantic.guidance import Preferred
from delm_rlm.toolkits.semantic.stored_definitions import (
    StoredDefinition,
    definition_line,
    store_definition,
    stored_definitions,
)
from delm_rlm.toolkits.semantic.texts import Asked

_IS_USERS = ". This is the user's codebook: judge by its name wherever it has what the question needs"


class Offering:
    def __init__(self, run: Run) -> None:
        self._run = run

    def chosen(
        self,
        trace: Trace,
        kind: str,
        terms: str | list[str] | dict[str, str],
        instruction: str,
        asked: Asked,
    ) -> Definition:
        stored = stored_definitions(self._run.board)
        examples = None
        if isinstance(terms, str):
            named = {s.definition.name: s.definition for s in stored.values() if s.definition.kind == kind}
            if terms not in named:
                raise CallError(
                    f"no {kind} are defined as {terms!r}; give a list or dict, or one of {list(named)}"
                )
            chosen = named[terms]
            terms, instruction, examples = chosen.terms, instruction or chosen.instruction, chosen.examples
        definition = operators.define(kind, terms, instruction, examples).definition
        rival = self.preferred.rival_of(definition) if trace.has_model else None
        if rival and definition.id not in trace.shown:
            trace.shown[definition.id] = ""
            raise CallError(
                f'the user has a codebook for these labels: pass "{rival.name}" in their place. '
                "If it is about something else, repeat your call"
            )
        if trace.mode == "replay":
            return definition
        if earlier := stored.get(definition.id):
            store_definition(self._run.board, definition, asked, earlier.borrowed)
            return definition
        if trace.has_model:
            for other in (each.definition for each in self._unseen(trace)):
                if other.terms.keys() == definition.terms.keys():
                    trace.shown[other.name] = ""
                    raise CallError(
                        f"a peer has just made the {definition_line(other)}. "
                        "If it fits your question, pass its name instead, for free; if not, repeat your call"
                    )
            trace.shown[definition.name] = ""
        phrases = borrowed(definition, self._run.input, self._run.board.record.turns())
        store_definition(self._run.board, definition, asked, phrases)
        return definition

    def _unseen(self, trace: Trace) -> list[StoredDefinition]:
        """Definitions that a peer has not been shown, less any that quotes a row since deleted."""
        stored = stored_definitions(self._run.board) if self._run.view.shows_work_of_others() else {}
        unseen = [each for each in stored.values() if each.definition.name not in trace.shown]
        wanted = (each for each in unseen if not self.preferred.is_unwanted(each.definition))
        return [
            each
            for each in wanted
            if each.definition in self.preferred.codebooks
            or found_in(self._run.input, each.borrowed) == each.borrowed
        ]

    @cached_property
    def preferred(self) -> Preferred:
        return Preferred(self._run.board)

    def news(self, trace: Trace) -> list[Line]:
        lines = []
        for each in self._unseen(trace):
            trace.shown[each.definition.name] = ""
            example = f"; used on texts like {each.example!r}" if each.example else ""
            example += f", with neighbours={each.neighbours}" * bool(each.neighbours)
            is_users = each.definition in self.preferred.codebooks
            line = f"- {definition_line(each.definition)}{example}{_IS_USERS * is_users}"
            lines.append(Line(line, each.time, never_folds=is_users))
        return lines
