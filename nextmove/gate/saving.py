"""What a gate would have saved in a logged episode. The logged agent stands in for the LLM.

A read is right if the agent made it in that turn or before its next write, and the agent then skips it. Any other read
is needless, and adds a typical result to every later prompt.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from nextmove.conversation.contents import as_text
from nextmove.conversation.events import Event, arguments_of
from nextmove.cost import RELATIVE, Prices
from nextmove.data.episodes import Episode, Turn
from nextmove.gate.bill import Bill, Pricing, span_of, tokens_of
from nextmove.gate.results import Call, Result

Decide = Callable[[tuple[Event, ...]], Result]

_SHARES = ("needless", "turns_saved", "bill_saved", "waiting_saved")
_DRAWS = 1000


class Saving(NamedTuple):
    """After the task come pairs of a whole and its part."""

    task: str
    calls: int  # the gate's
    needless: int
    turns: int
    turns_saved: int
    bill: float  # without the gate
    bill_saved: float
    seconds: float  # that the LLM took, as far as the log says
    seconds_saved: float
    wrong_writes: int
    measured: int  # turns with the provider's own count of tokens


def relative(_: str) -> Prices:
    return RELATIVE


def saving_of(decide: Decide, episode: Episode, sizes: Mapping[str, float], pricing: Pricing = relative) -> Saving:
    """`decide` must yield to the LLM in the end, as a `Decider` does. `sizes` are those of `typical_sizes`."""
    events, bill, reads = episode.events, Bill(episode), {tool.name for tool in episode.tools if tool.read_only}
    seen: tuple[Event, ...] = ()  # the conversation as it goes with the gate
    skipped: set[int] = set()  # the positions of what the LLM no longer has to write
    calls = needless = wrong_writes = reached = 0
    clutter = 0.0
    for turn in episode.turns():
        seen += tuple(events[at] for at in range(reached, turn.position) if at not in skipped)
        own, reached = range(turn.position, turn.position + len(turn.calls)), turn.position
        while not (own and skipped.issuperset(own)) and isinstance(call := decide(seen), Call):
            places = (at for at in wanted(episode, turn, reads) if at not in skipped)
            place = next((at for at in places if is_same(call.tool, call.arguments, events[at])), None)
            calls += 1
            if place is None:  # the log has no result for it
                seen += (Event("call", "", call.tool, as_text(call.arguments)),)
                clutter += sizes.get(call.tool, sizes[""])
                needless += call.tool in reads
                wrong_writes += call.tool not in reads
            else:
                seen += (events[place],)
                skipped.add(place)
        if own and skipped.issuperset(own):
            skipped.update(span_of(turn, events))
            bill.saved(turn)
        else:
            added = tokens_of(*seen) + clutter - tokens_of(*events[: turn.position])
            bill.sent(turn, added, (events[at] for at in own if at in skipped))
    requests = bill.close()
    saved, costs = [each for each in requests if each.saved], [each.costs(pricing) for each in requests]
    return Saving(
        *(episode.task, calls, needless, len(requests), len(saved)),
        *(sum(without for without, _ in costs), sum(without - gated for without, gated in costs)),
        *(sum(each.seconds for each in requests), sum(each.seconds for each in saved)),
        *(wrong_writes, sum(each.measured for each in requests)),
    )


def wanted(episode: Episode, turn: Turn, reads: Container[str]) -> Iterator[int]:
    """The positions of the turn's calls, and of the reads before the next write. A gate's own calls prove nothing."""
    end = turn.position + len(turn.calls)
    yield from range(turn.position, end)
    for at, event in enumerate(episode.events[turn.position :], turn.position):
        if event.kind == "call" and event.tool not in reads:
            return
        if event.kind == "call" and at >= end and at not in episode.unchecked:
            yield at


def is_same(tool: str, arguments: dict[str, Any], call: Event) -> bool:
    return tool == call.tool and arguments == arguments_of(call)


def typical_sizes(episodes: Iterable[Episode]) -> dict[str, float]:
    """The mean tokens of each tool's results, and under "" those of any."""
    sizes = defaultdict[str, list[int]](list)
    for call in (event for episode in episodes for event in episode.events if event.kind == "call"):
        for name in (call.tool, ""):
            sizes[name].append(tokens_of(Event("call", call.text)))
    return {"": 0.0} | {name: round(fmean(each), 1) for name, each in sizes.items()}


def summary(savings: Iterable[Saving]) -> dict[str, Any]:
    """The shares, their 95% intervals from drawing whole tasks (None with fewer than two), and the totals."""
    by_task = defaultdict[str, Any](int)
    for each in savings:
        by_task[each.task] += np.array(each[1:], float)
    rows = np.array([by_task[task] for task in sorted(by_task)]).reshape(-1, len(Saving._fields) - 1)
    bounds = [None] * len(_SHARES)
    if len(rows) > 1:
        rng = np.random.default_rng(0)
        drawn = np.array([rows[rng.integers(len(rows), size=len(rows))].sum(0) for _ in range(_DRAWS)])
        bounds = np.percentile(_shares(drawn), [2.5, 97.5], axis=0).T.tolist()
    return dict(zip(_SHARES, _shares(rows.sum(0)).tolist(), strict=True)) | {
        "intervals": dict(zip(_SHARES, bounds, strict=True)),
        "tasks": len(rows),
        "totals": dict(zip(Saving._fields[1:], rows.sum(0).tolist(), strict=True)),
    }


def _shares(totals: Any) -> Any:
    wholes, parts = (totals[..., start : 2 * len(_SHARES) : 2] for start in (0, 1))
    return np.divide(parts, wholes, out=np.zeros_like(parts), where=wholes > 0)
