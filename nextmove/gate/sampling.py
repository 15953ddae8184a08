"""Shadow mode and audits: steps that go to the strong LLM whatever the gate says, so that the gate can be checked."""

import random
from dataclasses import replace

from nextmove.errors import NextmoveError
from nextmove.gate.results import Escalate, Result, escalated


class Sampler:
    def __init__(self, shadow: bool = False, audit_rate: float = 0.0, seed: int | None = None) -> None:
        if shadow not in (True, False):
            raise NextmoveError(f"`shadow` is {shadow!r}. Give True or False.")
        if not isinstance(audit_rate, int | float) or not 0 <= audit_rate <= 1:
            raise NextmoveError(f"`audit_rate` is {audit_rate!r}. Give a share from 0 to 1.")
        if not isinstance(seed, int | None):
            raise NextmoveError(f"`seed` is {seed!r}. Give a whole number.")
        self._shadow, self._rate = shadow, audit_rate
        self._coin = random.SystemRandom() if seed is None else random.Random(seed)

    def __bool__(self) -> bool:
        return bool(self._shadow or self._rate)

    def __call__(self, result: Result) -> Result:
        """The result, or an `Escalate` that withholds it. Either way it is a new object, known by its identity."""
        if not (self._shadow or self._coin.random() < self._rate):  # blind to the result, or it would be biased
            return replace(result)
        return replace(escalated(result, "shadow mode" if self._shadow else "the step is audited"), withheld=result)


def withheld_by(result: Result) -> Result | None:
    return result.withheld if isinstance(result, Escalate) else None
