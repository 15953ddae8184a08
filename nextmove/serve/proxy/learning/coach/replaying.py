"""Replaying a model over ungated episodes, in a process of its own: `python -m THIS FOLDER`."""

import json
import pickle
import sys
from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from nextmove.conversation.apis import CHAT
from nextmove.conversation.apis.api import Json
from nextmove.conversation.events import Event
from nextmove.conversation.states import chat_state
from nextmove.conversation.tools import openai_tool
from nextmove.cost import Prices
from nextmove.data.episodes import Episode
from nextmove.data.tool_files import ToolFiles
from nextmove.gate.inserter import Inserter
from nextmove.gate.insertion import Request
from nextmove.gate.results import Result
from nextmove.gate.saving import Decide, saving_of, typical_sizes

ORDER, RESULTS = "order.pickle", "results.json"


class Order(NamedTuple):
    """Pickled by the proxy, into a folder that only its user can enter."""

    model: Path
    episodes: Sequence[Episode]  # of one setup
    prices: Prices | None
    tools: ToolFiles
    allow_writes: bool
    tau: float | None


def replay(folder: Path) -> None:
    """Writes a row of the ledger's `replays` for each episode."""
    model, episodes, prices, tools, allow_writes, tau = pickle.loads((folder / ORDER).read_bytes())
    inserter, sizes = Inserter(model, tools, allow_writes, tau), typical_sizes(episodes)
    decide = cache(partial(_decide, inserter, [*map(openai_tool, episodes[0].tools)]))
    (folder / RESULTS).write_text(json.dumps([_row(decide, each, sizes, prices) for each in episodes]))


def _decide(inserter: Inserter, tools: list[Json], events: tuple[Event, ...]) -> Result:
    return inserter.decide(Request(CHAT, chat_state(events) | {"tools": tools}))


def _row(decide: Decide, episode: Episode, sizes: Mapping[str, float], prices: Prices | None) -> dict[str, float]:
    saving = saving_of(decide, episode, sizes)
    row: dict[str, float] = {"tried": saving.turns, "saved": saving.turns_saved, "calls": saving.calls}
    row |= {"needless": saving.needless, "wrong_writes": saving.wrong_writes}
    row |= {"weight": saving.bill * 1e6, "weight_saved": saving.bill_saved * 1e6}
    if prices:
        priced = saving_of(decide, episode, sizes, lambda _: prices)
        row |= {"bill": priced.bill, "bill_saved": priced.bill_saved}
    return row


if __name__ == "__main__":
    replay(Path(sys.argv[1]))
