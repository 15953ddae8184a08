"""When each conversation last renewed the provider's cache. It is bounded, and losing it loses no history."""

import time
from collections import Counter, OrderedDict
from collections.abc import Callable
from itertools import takewhile

from nextmove.conversation.contents import content_text
from nextmove.serve.proxy.seam import Asked

_MOST_CONVERSATIONS = 4096
_NEXT_REQUEST_SECONDS = 60  # within which a client is expected back with a tool's result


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
