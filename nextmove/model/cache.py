"""A least-recently-used cache that is bounded by size, because events range from a word to pages."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from math import inf
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")

Compute = Callable[[list[Key]], Sequence[Value]]
Observer = Callable[[int, int], None]  # is told the hits and the misses of each look-up

_LONGEST_WAIT = 2  # in keys, as a multiple of the look-up's own


class Cache(Generic[Key, Value]):
    """Remembers what `compute` gives. It is called once for all the keys that are missing, so that it can batch.

    Threads may share it. A key that one thread is computing is awaited by the others, or a cold server would encode
    its catalog once for every waiting agent. But a key in a much larger batch is computed again, which is sooner.
    """

    def __init__(
        self,
        compute: Compute[Key, Value] | None,
        size_of: Callable[[Key, Value], int],
        budget: int,
        observe: Observer | None = None,
    ) -> None:
        self._compute, self._size_of, self._budget, self._observe = compute, size_of, budget, observe
        self._entries: OrderedDict[Key, Value] = OrderedDict()
        self._computing: dict[Key, int] = {}  # with the size of the batch that has it
        self._changed = threading.Condition()
        self.size = 0

    def one(self, key: Key, compute: Callable[[Key], Value]) -> Value:
        return self.get([key], lambda _: [compute(key)])[0]

    def get(self, keys: Sequence[Key], compute: Compute[Key, Value] | None = None) -> list[Value]:
        """A look-up brings its own `compute` where the keys only stand for what that needs."""
        compute = compute or self._compute
        assert compute
        found: dict[Key, Value] = {}
        misses = 0
        while mine := self._claim(keys, found):
            computed: dict[Key, Value] = {}
            try:
                computed = dict(zip(mine, compute(mine), strict=True))
            finally:  # after a failure, whoever waits for these keys takes them over
                self._store(mine, computed)
            found |= computed
            misses += len(mine)
        if self._observe:
            self._observe(len(found) - misses, misses)
        return [found[key] for key in keys]

    def _claim(self, keys: Sequence[Key], found: dict[Key, Value]) -> list[Key]:
        """Add the cached values to `found`, and give the keys that this thread is to compute: none once all are in."""
        with self._changed:
            while True:
                missing = []
                for key in dict.fromkeys(keys):
                    if key in self._entries:
                        self._entries.move_to_end(key)
                        found[key] = self._entries[key]
                    elif key not in found:
                        missing.append(key)
                mine = [key for key in missing if self._computing.get(key, inf) > _LONGEST_WAIT * len(keys)]
                if mine or not missing:
                    self._computing.update(dict.fromkeys(mine, len(mine)))
                    return mine
                self._changed.wait()

    def _store(self, claimed: list[Key], computed: dict[Key, Value]) -> None:
        with self._changed:
            for key in claimed:
                self._computing.pop(key, None)
            new = {key: value for key, value in computed.items() if key not in self._entries}
            self._entries.update(new)
            self.size += sum(self._size_of(*entry) for entry in new.items())
            while self.size > self._budget:
                self.size -= self._size_of(*self._entries.popitem(last=False))
            self._changed.notify_all()
