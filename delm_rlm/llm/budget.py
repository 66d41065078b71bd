"""The caps on spending. Each request reserves its worst case, and settles for what it used."""

import asyncio
import math
from collections.abc import Callable
from dataclasses import dataclass

from .config import ModelSettings
from .results import OverBudget

DEFAULT_COST, DEFAULT_CALLS, DEFAULT_UNPRICED_TOKENS = 10.0, 5_000, 20_000_000


@dataclass(frozen=True)
class Amount:
    calls: float = 0
    cost: float = 0
    unpriced_tokens: float = 0  # these stand in for the cost of a model with no known price

    @classmethod
    def of(cls, calls: int, tokens: int, cost: float | None) -> "Amount":
        return cls(calls, cost or 0, tokens if cost is None else 0)

    def __add__(self, other: "Amount") -> "Amount":
        return Amount(
            self.calls + other.calls, self.cost + other.cost, self.unpriced_tokens + other.unpriced_tokens
        )

    def __neg__(self) -> "Amount":
        return Amount(-self.calls, -self.cost, -self.unpriced_tokens)


class Budget:
    """One per run, or shared by many runs on one event loop."""

    def __init__(self, settings: ModelSettings) -> None:
        self._default = settings.max_cost is None and settings.max_calls is None
        self._cap = Amount(DEFAULT_CALLS, DEFAULT_COST, DEFAULT_UNPRICED_TOKENS)
        if not self._default:
            calls, cost = (
                math.inf if cap is None else cap for cap in (settings.max_calls, settings.max_cost)
            )
            self._cap = Amount(calls, cost, math.inf)
        self.spent = Amount()
        self._reserved = Amount()
        self._waiting: list[asyncio.Future[None]] = []

    async def reserve(self, worst: Callable[[int], Amount], cap: int, least: int) -> tuple[int, Amount]:
        """Reserve `worst(cap)` for a request with that output cap, and give the cap and the amount.

        If it does not fit, wait for the calls in flight. With none left, lower the cap as far as `least`.
        """
        amount = worst(cap)
        while not self._fits(self._reserved + amount):
            if self._reserved.calls:
                self._waiting.append(asyncio.get_running_loop().create_future())
                await self._waiting[-1]
            elif cap > least:
                cap = max(least, cap * 3 // 4)
                amount = worst(cap)
            else:
                raise self.exhausted(amount)
        self._reserved += amount
        return cap, amount

    def settle(self, reserved: Amount, used: Amount) -> None:
        self.spent += used
        self._reserved += -reserved
        if not self._reserved.calls:
            self._reserved = Amount()  # drop rounding errors
        waiting, self._waiting = self._waiting, []
        for future in waiting:
            if not future.done():
                future.set_result(None)

    def require(self, job: Amount, what: str) -> None:
        if self._fits(job):
            return
        size = f"{job.unpriced_tokens:,.0f} tokens" if job.unpriced_tokens else _dollars(job.cost)
        total, flags = self.spent + job, []
        # Half as much again leaves room for retries.
        if total.cost > self._cap.cost:
            flags.append(f"--max-cost {math.ceil(total.cost * 150) / 100:.2f}")
        if total.calls > self._cap.calls or total.unpriced_tokens > self._cap.unpriced_tokens:
            flags.append(f"--max-calls {math.ceil(total.calls * 1.5)}")
        raise OverBudget(
            f"{what[:1].upper()}{what[1:]} needs about {job.calls:,.0f} calls and {size}, which does not fit "
            f"in {self._state(job)}. To allow it, pass {' '.join(flags)}."
        )

    def exhausted(self, amount: Amount) -> OverBudget:
        if (self.spent + amount).cost > self._cap.cost:
            why, flag = f"The next call could cost {_dollars(amount.cost)}, and does", "--max-cost"
        else:
            why, flag = "The next call does", "--max-calls"
        return OverBudget(f"{why} not fit in {self._state(amount)}. To go on, pass a higher {flag}.")

    def _fits(self, amount: Amount) -> bool:
        total, cap = self.spent + amount, self._cap
        return (
            total.calls <= cap.calls
            and total.cost <= cap.cost
            and total.unpriced_tokens <= cap.unpriced_tokens
        )

    def _state(self, amount: Amount) -> str:
        """The cap that `amount` breaks, and how much of it is used."""
        total, cap, spent = self.spent + amount, self._cap, self.spent
        if total.cost > cap.cost:
            size, used = _dollars(cap.cost), _dollars(spent.cost)
        elif total.calls > cap.calls:
            size, used = f"{cap.calls:,.0f} calls", f"{spent.calls:,.0f}"
        else:
            size, used = f"{cap.unpriced_tokens:,.0f} tokens", f"{spent.unpriced_tokens:,.0f}"
        return f"the {'default ' * self._default}budget of {size} ({used} used)"


def _dollars(cost: float) -> str:
    return f"${cost:.2g}" if 0.0001 <= cost < 0.01 else f"${cost:,.{6 if 0 < cost < 0.01 else 2}f}"
