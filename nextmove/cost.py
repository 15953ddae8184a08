"""What tokens cost, with prompt caching. Every figure in money comes from here."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from nextmove.errors import NextmoveError

_READ_SHARE = 0.1  # of the input price, at most providers


@dataclass(frozen=True)
class Usage:
    """Tokens, each counted under the one price that it pays."""

    plain: float = 0
    read: float = 0  # from the cache
    written: float = 0  # to the cache
    written_long: float = 0  # to the cache, for an hour or more
    output: float = 0  # with hidden reasoning

    @classmethod
    def of_prompt(
        cls, prompt: float, read: float = 0, written: float = 0, written_long: float = 0, output: float = 0
    ) -> "Usage":
        """From a count of the whole prompt, cached parts included, as OpenAI reports it."""
        return cls(max(prompt - read - written - written_long, 0), read, written, written_long, output)

    @property
    def prompt(self) -> float:
        return self.plain + self.read + self.written + self.written_long

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*(own + vars(other)[name] for name, own in vars(self).items()))


@dataclass(frozen=True)
class Prices:
    """For a million tokens."""

    input: float
    output: float
    read: float
    write: float
    long_write: float
    tiers: tuple[tuple[int, "Prices"], ...] = ()  # for a prompt of more than so many tokens, in rising order

    def cost(self, usage: Usage) -> float:
        """Linear, so that a sum of requests may be priced. `for_prompt` gives the tier of a single one."""
        cached = usage.read * self.read + usage.written * self.write + usage.written_long * self.long_write
        return (usage.plain * self.input + cached + usage.output * self.output) / 1e6

    def for_prompt(self, tokens: float) -> "Prices":
        return next((prices for start, prices in reversed(self.tiers) if tokens > start), self)


FREE = Prices(0, 0, 0, 0, 0)
RELATIVE = Prices(input=1, output=5, read=_READ_SHARE, write=1, long_write=1)  # for shares of a bill, never for money


def chosen_prices(
    model: str | None = None,
    input: float | None = None,
    output: float | None = None,
    read: float | None = None,
    write: float | None = None,
) -> Prices | None:
    """The prices that are given, and the model's listed ones for the rest. None if there is neither.

    The cache's prices keep their listed ratio to the input price. With no listing, a read costs a tenth of it.
    """
    stated = {"input": input, "output": output, "read": read, "write": write, "long_write": write}
    given: dict[str, Any] = {name: price for name, price in stated.items() if price is not None}
    for name, price in given.items():
        if isinstance(price, bool) or not (isinstance(price, int | float) and 0 <= price < math.inf):
            raise NextmoveError(f"The {name} price is {price!r}. Give a number that is not negative.")
    listed = listed_prices(model) if model else None
    if not given:
        return listed
    input, output = (given.get(name, getattr(listed, name, None)) or 0.0 for name in ("input", "output"))
    ratios = listed if listed and listed.input else RELATIVE
    cached = {name: input * getattr(ratios, name) / ratios.input for name in ("read", "write", "long_write")}
    return replace(FREE, **{"input": input, "output": output, **cached, **given})


@lru_cache(256)
def listed_prices(model: str) -> Prices | None:
    """In dollars, from the list that is installed with `genai-prices`. Nothing is fetched."""
    import genai_prices  # not at the top: it takes as long as starting the server

    # As its maker names it, as LiteLLM or OpenRouter do, and as Bedrock does.
    for name, provider in ((model, None), (model.rpartition("/")[2], None), (model, "openrouter"), (model, "aws")):
        try:
            listing = vars(genai_prices.calc_price(genai_prices.Usage(), name, provider_id=provider).model_price)
        except LookupError:
            continue
        starts = sorted({tier.start for price in listing.values() for tier in getattr(price, "tiers", ())})
        return replace(_tier(listing, 0), tiers=tuple((start, _tier(listing, start)) for start in starts))
    return None


def _tier(listing: dict[str, Any], start: int) -> Prices:
    def price(key: str, otherwise: float) -> float:
        if (listed := listing.get(f"{key}_mtok")) is None:
            return otherwise
        reached = [tier.price for tier in getattr(listed, "tiers", ()) if tier.start <= start]
        return float(reached[-1] if reached else getattr(listed, "base", listed))

    plain = price("input", 0.0)  # which is also what a model with no cache charges for the rest
    write = price("cache_write", plain)
    return Prices(plain, price("output", 0.0), price("cache_read", plain), write, price("cache_write_1h", write))
