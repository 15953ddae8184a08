"""Reading episodes back, and removing them."""

import json
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from nextmove.conversation.events import Event
from nextmove.conversation.receipts import Receipt
from nextmove.cost import Usage
from nextmove.data.episodes import Episode
from nextmove.errors import NextmoveError
from nextmove.serve.proxy.learning.ledger.database import Ledger
from nextmove.serve.proxy.learning.ledger.setups import catalog_of

_BATCH = 16


def read_episode(ledger: Ledger, number: int) -> Episode | None:
    """None if it has been removed meanwhile. With no outcome it counts as successful, as in any log."""
    with ledger.transaction(writes=False):
        query = "SELECT task, success, llm, tools, reads FROM episodes e JOIN setups s ON s.id = setup WHERE e.id = ?"
        found = ledger.rows(query, number)
        parts = ledger.rows("SELECT * FROM parts WHERE episode = ? ORDER BY position", number)
    if not found:
        return None
    row, events = found[0], list[Event]()
    joined, unchecked, receipts = set[int](), set[int](), dict[int, Receipt]()
    for part in parts:
        start = len(events)
        events += map(Event._make, json.loads(part["events"]))
        steps = [position for position in range(start, len(events)) if events[position].kind in ("call", "reply")]
        if part["teaches"]:
            joined.update(steps[1:])
        else:
            unchecked.update(steps)
        if part["usage"]:
            receipts[start] = Receipt(Usage(*json.loads(part["usage"])), row["llm"], None, None)
    about = (str(number), row["task"], tuple(events), catalog_of(row), row["success"] != 0)
    return Episode(*about, joined=frozenset(joined), unchecked=frozenset(unchecked), receipts=receipts)


def prune(ledger: Ledger, before: float, most_bytes: float) -> None:
    """Remove the episodes that are too old, and then the oldest until the ledger fits."""
    removed = ledger.run("DELETE FROM episodes WHERE seen < ?", before)
    oldest = "DELETE FROM episodes WHERE id IN (SELECT id FROM episodes ORDER BY seen LIMIT ?)"
    while ledger.size > most_bytes and ledger.run(oldest, _BATCH):
        removed += 1
    if removed:
        ledger.scrub()


def forget(folder: Path, names: Iterable[str]) -> int:
    """Remove the episodes of these names, with their outcomes and inserted calls, and give their number."""
    with closing(Ledger(folder)) as ledger:
        with ledger.transaction():
            removed = sum(ledger.run("DELETE FROM episodes WHERE name = ?", name) for name in names)
        if not ledger.scrub():
            raise NextmoveError(
                f"{folder}: the text is still in the journal, which another program is reading. Run this again."
            )
    return removed
