"""An episode's requests to its LLM, as they were billed and as they would be with a gate. Caching is assumed."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import accumulate, chain
from typing import NamedTuple

from nextmove.conversation.contents import as_text
from nextmove.conversation.events import Event, Tool
from nextmove.cost import Prices, Usage
from nextmove.data.episodes import Episode, Turn

CHARACTERS_A_TOKEN = 4

Pricing = Callable[[str], Prices]  # by the LLM's name


class Charge(NamedTuple):
    """One logged turn."""

    model: str
    logged: Usage
    gated: Usage
    seconds: float  # that the LLM took, or 0 where the log does not say
    measured: bool  # the usage is the provider's own count, and no estimate
    saved: bool

    def costs(self, pricing: Pricing) -> tuple[float, float]:
        """Without the gate and with it."""
        prices = pricing(self.model)
        without, gated = (prices.for_prompt(usage.prompt).cost(usage) for usage in (self.logged, self.gated))
        return without, gated


class Bill:
    """Takes an episode's turns in order. Where no usage was logged, a request finds the one before it in the cache, and
    the first finds the tools and the system prompt."""

    def __init__(self, episode: Episode) -> None:
        self.requests: list[Charge] = []
        self._episode = episode
        self._prompts = [*accumulate(map(tokens_of, episode.events), initial=tokens_of_tools(episode.tools))]
        self._added = 0.0  # what the gate had added to the last request that was sent
        self._uncached = 0.0  # what saved requests would have put in the cache since

    def saved(self, turn: Turn) -> None:
        logged = self.logged(turn)
        self._uncached += logged.prompt - logged.read
        self._append(turn, logged, Usage(), saved=True)

    def sent(self, turn: Turn, added: float, made: Iterable[Event]) -> None:
        """The prompt has `added` tokens more than the logged one, and the LLM need not write the calls `made`."""
        logged = self.logged(turn)
        prompt = max(logged.prompt + added, 0)
        read = min(max(logged.read - self._uncached, 0) + self._added, prompt) if logged.read else 0
        output = max(logged.output - sum(map(tokens_written, made)), 0)
        self._added, self._uncached = added, 0
        self._append(
            turn, logged, _like(logged, prompt - max(read, 0)) + Usage(read=max(read, 0), output=output), False
        )

    def close(self) -> list[Charge]:
        """If the last turn was saved, a request that the log lacks has to put its tokens in the cache."""
        if self._uncached and (last := self.requests[-1]).logged.plain < last.logged.prompt:
            self.requests[-1] = last._replace(gated=_like(last.logged, self._uncached))
        return self.requests

    def logged(self, turn: Turn) -> Usage:
        if (receipt := self._episode.receipts.get(turn.position)) and receipt.usage and receipt.usage.prompt:
            return receipt.usage
        events, joined = self._episode.events, self._episode.joined
        earlier = (at for at in reversed(range(turn.position)) if events[at].kind in ("call", "reply"))
        opening = next(at for at, event in enumerate(events) if event.kind != "system")
        read = self._prompts[next((at for at in earlier if at not in joined), opening)]
        output = sum(tokens_written(events[at]) for at in span_of(turn, events))
        return Usage(read=read, written=self._prompts[turn.position] - read, output=output)

    def _append(self, turn: Turn, logged: Usage, gated: Usage, saved: bool) -> None:
        receipt = self._episode.receipts.get(turn.position)
        seconds, measured = (receipt.seconds or 0, receipt.usage is logged) if receipt else (0, False)
        self.requests.append(Charge(llm_of(self._episode, turn), logged, gated, seconds, measured, saved))


def llm_of(episode: Episode, turn: Turn) -> str:
    """Empty where the log does not name it."""
    return (receipt.model if (receipt := episode.receipts.get(turn.position)) else "") or episode.model


def span_of(turn: Turn, events: Sequence[Event]) -> range:
    """The positions of all that the LLM wrote in a turn."""
    end = turn.position + max(len(turn.calls), 1)
    return range(turn.position, next((at for at in range(end, len(events)) if events[at].kind != "aside"), len(events)))


def tokens_of(*events: Event) -> int:
    return sum(map(len, chain.from_iterable(events))) // CHARACTERS_A_TOKEN


def tokens_written(event: Event) -> int:
    return tokens_of(event._replace(text="") if event.kind == "call" else event)


def tokens_of_tools(tools: Iterable[Tool]) -> int:
    return sum(len(as_text([it.name, it.description, it.parameters])) // CHARACTERS_A_TOKEN for it in tools)


def _like(logged: Usage, tokens: float) -> Usage:
    """So many tokens that were not in the cache, billed as those of the logged request were."""
    fresh = replace(logged, read=0, output=0)
    share = tokens / fresh.prompt if fresh.prompt else 0
    if not share:
        return Usage(written=tokens)
    return Usage(fresh.plain * share, 0, fresh.written * share, fresh.written_long * share)
