"""The long-lived client, and the metered view of it that a run uses."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from typing import Any, Protocol

from delm_rlm.errors import DelmError, InputError

from .budget import Amount, Budget
from .config import ModelSettings
from .exchange import Exchange
from .habits import Habits
from .limit import Limit
from .model import Model
from .results import Call, Delay, EndpointError, ModelGone, Reply, Role
from .tokens import Messages

_EMBEDDED = "local"  # the name of the labeller that runs in this process, at no endpoint


class Memory(Protocol):
    """Where habits are kept between runs, under `Target.identity`."""

    def recall(self, model: str) -> Habits | None: ...

    def remember(self, model: str, habits: Habits) -> None: ...


class Client:
    """The connections, and one limit for each endpoint. It is used from one event loop."""

    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self._models: dict[Role, Model] = {}
        self.gone: list[Model] = []
        self._warming: threading.Thread | None = None
        limits: dict[str, Limit] = {}
        for role in ("root", "sub"):
            if settings.model or (role == "sub" and settings.sub_model):
                target = settings.target(role)
                self._models[role] = Model(target, limits.setdefault(target.url, Limit(settings)))
        if settings.max_cost is not None:
            self._check_prices()

    def _check_prices(self) -> None:
        for model in self._models.values():
            target = model.target
            if target.name != _EMBEDDED and model.prices.cost(0, 0) is None:
                raise InputError(
                    f"--max-cost needs the price of {target.name!r}. Pass {target.flag('price')} IN,OUT in "
                    "dollars per million tokens (0,0 if it is free), or use --max-calls instead."
                )

    def model(self, role: Role) -> Model:
        self.settings.name(role)  # raises if there is none
        return self._models[role]

    def warm(self) -> None:
        """Load the HTTP client and the prices in a thread. No request is sent."""

        def load() -> None:
            with suppress(Exception):  # the first call meets the same error, and reports it
                for model in self._models.values():
                    model.connect()

        if self._warming is None:
            self._warming = threading.Thread(target=load, name="delm-rlm-warm")
            self._warming.start()

    def replace_gone(self, gone: Model) -> bool:
        """A sub-model that the user did not name gives way to the root model."""
        if gone not in self.gone and gone.target.is_chosen_for_user:
            root = self.settings.name("root")
            own = {"sub_model": root, "sub_price": None, "sub_window": None}
            self._models["sub"] = Model(self.settings.model_copy(update=own).target("sub"), gone.limit)
            self.gone.append(gone)
            logging.getLogger("delm_rlm").warning(
                "The endpoint has no %s, so %s reads the rows too. For a cheaper one, name a --sub-model.",
                gone.target.name,
                root,
            )
        return gone in self.gone

    def metered(
        self, budget: Budget, on_call: Callable[[Call], None], memory: Memory | None = None
    ) -> "Models":
        return Models(self, budget, on_call, memory)

    async def close(self) -> None:
        for model in [*self._models.values(), *self.gone]:
            if model.connection:
                await model.connection.close()


class Models:
    """Calls charged to one budget. `on_call` hears of every request sent, failed ones too."""

    def __init__(
        self, client: Client, budget: Budget, on_call: Callable[[Call], None], memory: Memory | None
    ) -> None:
        self._client, self._budget, self._on_call, self._memory = client, budget, on_call, memory
        self._open: dict[Exchange, Model] = {}
        self._remembered: dict[Model, Habits] = {}
        self._halted: DelmError | None = None

    def halt(self, error: DelmError) -> None:
        """Every call that is not in flight raises this, now and from now on."""
        self._halted = self._halted or error
        for exchange in self._open:
            exchange.abandon(self._halted)

    @property
    def in_flight(self) -> int:
        return sum(exchange.is_in_flight for exchange in self._open)

    def model(self, role: Role) -> Model:
        model = self._client.model(role)
        if self._memory and model not in self._remembered:
            if not model.has_replied and (habits := self._memory.recall(model.target.identity)):
                model.habits, model.has_replied = habits, True
            self._remembered[model] = Habits()
        return model

    def remember(self, role: Role) -> None:
        model = self.model(role)
        if self._memory and model.has_replied and model.habits != self._remembered[model]:
            self._memory.remember(model.target.identity, model.habits)
            self._remembered[model] = deepcopy(model.habits)

    async def complete(
        self,
        role: Role,
        messages: Messages,
        *,
        expected_output: int | Callable[[], int],
        is_batch: bool = False,
    ) -> Reply:
        """`expected_output` is the most visible tokens expected; room for reasoning is added to it.

        Raises Overflow, Refused, OverBudget or EndpointError.
        """
        model, settings = self.model(role), self._client.settings
        exchange = Exchange(model, settings, self._budget, self._on_call, messages, expected_output, is_batch)
        self._open[exchange] = model
        if self._halted:
            exchange.abandon(self._halted)
        try:
            return await exchange.run()
        except EndpointError as error:
            for other in [other for other, its in self._open.items() if its is model]:
                other.abandon(error)
            if not (isinstance(error, ModelGone) and self._client.replace_gone(model)):
                raise
        finally:
            del self._open[exchange]
        return await self.complete(role, messages, expected_output=expected_output, is_batch=is_batch)

    @property
    def width(self) -> int:
        """How many calls to keep open, so that one is ready whenever the endpoint has room."""
        return 2 * self._client.settings.concurrency

    def may_be_gone(self, role: Role) -> bool:
        model = self.model(role)
        return model.target.is_chosen_for_user and not model.has_replied

    @property
    def root_stands_in(self) -> bool:
        """For a sub-model that is gone."""
        return bool(self._client.gone)

    def delay(self) -> Delay | None:
        return next(filter(None, (exchange.delay() for exchange in self._open)), None)

    def price(
        self, role: Role, *, calls: int, tokens_in: int, tokens_out: int, is_batch: bool = False
    ) -> Amount:
        """About what a job of this size takes, in all."""
        if calls <= 0:
            return Amount()
        model = self.model(role)
        tokens_out += calls * model.usual_thought(is_batch)
        each = model.prices.cost(-(-tokens_in // calls), -(-tokens_out // calls))  # rates go by a call's size
        return Amount.of(calls, tokens_in + tokens_out, each and each * calls)

    def afford(self, amount: Amount, what: str) -> None:
        """Raise OverBudget if it cannot fit in what is left."""
        if amount.calls:
            self._budget.require(amount, what)

    def require(self, role: Role, *, what: str, **job: Any) -> None:
        self.afford(self.price(role, **job), what)

    def window(self, role: Role) -> int:
        return self.model(role).window

    def name(self, role: Role) -> str:
        return self.model(role).target.name
