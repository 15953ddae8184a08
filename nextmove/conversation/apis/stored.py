"""Responses that a client takes for stored, though the provider never saw them."""

import json
import threading
from collections import OrderedDict

from nextmove.conversation.apis.api import Json
from nextmove.conversation.apis.responses import items_of
from nextmove.conversation.json_values import parse_json

_MOST_STORED_BYTES = 16 << 20


class StoredResponses:
    """The latest inserted ones, so that a request which names one can be spelled out. Threads may share it."""

    def __init__(self) -> None:
        self._items: OrderedDict[tuple[str, str], str] = OrderedDict()
        self._bytes, self._lock = 0, threading.Lock()

    def keep(self, caller: str, body: Json, reply: Json) -> None:
        if body.get("store") is False:
            return
        (call,) = reply["output"]
        with self._lock:
            for name, items in ((reply["id"], [*items_of(body), call]), (call["id"], [call])):
                self._items[caller, name] = kept = json.dumps(items)
                self._bytes += len(kept)
            while self._bytes > _MOST_STORED_BYTES:
                self._bytes -= len(self._items.popitem(last=False)[1])

    def spelled_out(self, caller: str, body: Json) -> Json | None:
        """None if the request names none of them."""
        earlier = self._recall(caller, body.get("previous_response_id"))
        given = items_of(body)
        named = [self._recall(caller, item.get("id")) if item.keys() <= {"type", "id"} else [] for item in given]
        if not earlier and not any(named):
            return None
        rest = {key: value for key, value in body.items() if key != "previous_response_id" or not earlier}
        return rest | {"input": earlier + [(found or [item])[0] for item, found in zip(given, named, strict=True)]}

    def _recall(self, caller: str, name: object) -> list[Json]:
        return list(parse_json(self._items.get((caller, str(name)), "[]")))
