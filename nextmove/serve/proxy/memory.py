"""The little that the wire remembers between requests. It is bounded, and losing it loses no history."""

import json
import time
from collections import Counter, OrderedDict
from collections.abc import Callable
from itertools import takewhile

from nextmove.conversation.apis.api import Json
from nextmove.conversation.apis.responses import items_of
from nextmove.conversation.contents import content_text
from nextmove.conversation.json_values import parse_json
from nextmove.serve.proxy.seam import Asked

_MOST_CONVERSATIONS = 4096
_NEXT_REQUEST_SECONDS = 60  # within which a client is expected back with a tool's result
_MOST_STORED_BYTES = 16 << 20


class CacheClock:
    """An inserted turn does not renew the provider's cache, and one lost cache costs what many such turns save."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._renewed: OrderedDict[int, float] = OrderedDict()

    def renew(self, asked: Asked) -> None:
        self._renewed[key := _conversation(asked)] = self._clock()
        self._renewed.move_to_end(key)
        if len(self._renewed) > _MOST_CONVERSATIONS:
            self._renewed.popitem(last=False)

    def is_about_to_expire(self, asked: Asked) -> bool:
        renewed = self._renewed.get(_conversation(asked))
        if renewed is None or (age := self._clock() - renewed) < _NEXT_REQUEST_SECONDS:
            return False
        return 0 < asked.request.api.cache_seconds(asked.request.body) - age <= _NEXT_REQUEST_SECONDS


def _conversation(asked: Asked) -> int:
    opening = takewhile(lambda message: message["role"] != "assistant", asked.request.messages)
    texts = (content_text(message.get("content"), Counter()) for message in opening)
    return hash((asked.caller, asked.request.model, *texts))


class StoredResponses:
    """The inserted responses that a client takes for stored, so that a request which names one can be spelled out."""

    def __init__(self) -> None:
        self._items: OrderedDict[tuple[str, str], str] = OrderedDict()
        self._bytes = 0

    def keep(self, caller: str, body: Json, reply: Json) -> None:
        (call,) = reply["output"]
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
