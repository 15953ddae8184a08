"""What the user's messages hold between them, and what the calls do. Each changes only with events of its kind."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nextmove.model.handmade.event_facts import VALUE, spaced
from nextmove.model.handmade.tallies import Change, Joined, Tally, regrouped
from nextmove.model.words import name_words

_MOST_LITERALS = 64

Source = tuple[str, str]  # a tool, and a key in its results


class Asked(NamedTuple):
    words: Tally[str] = Tally({})
    ids: Tally[str] = Tally({})
    ids_by_shape: Mapping[str, Tally[str]] = {}
    literals: Tally[tuple[str, str, str]] = Tally({})
    given: Sequence[tuple[str, str, str]] = ()  # the first of those
    text: Joined = Joined([])

    def changed(self, change: Change) -> "Asked":
        literals = self.literals.changed(change, lambda request: request.literals)
        appended = None if change.dropped else " ".join(request.event.text for request in change.added)
        return Asked(
            self.words.changed(change, lambda request: request.words),
            self.ids.changed(change, lambda request: request.ids),
            regrouped(self.ids_by_shape, change, lambda request: request.ids_by_shape.items()),
            literals,
            self.given if literals is self.literals else sorted(literals)[:_MOST_LITERALS],
            Joined([request.event.text for request in change.kept], self.text, appended),
        )


class Called(NamedTuple):
    tools: Sequence[str] = ()  # of each call
    times: Mapping[str, int] = {}  # by tool, in the order of their first calls
    latest: Mapping[str, int] = {}  # by tool, the place of its latest call
    tool_words: frozenset[str] = frozenset()
    words: Tally[str] = Tally({})
    key_words: Tally[str] = Tally({})
    met_words: Tally[str] = Tally({})
    kinds: Tally[str] = Tally({})
    result_ids: Tally[str] = Tally({})
    record_ids: Mapping[tuple[frozenset[str], str], Tally[str]] = {}  # by the record's label, and key
    lists: Mapping[Source, Tally[str]] = {}
    lists_in_use: Mapping[Source, Tally[str]] = {}  # some value has become an argument: the agent may be walking it
    used: Tally[str] = Tally({})  # the values that were passed
    used_ids: Tally[str] = Tally({})  # those, and the identifiers inside them
    used_by: Mapping[str, Tally[str]] = {}  # by tool
    # These three are of the calls that worked.
    parameters: Tally[str] = Tally({})
    arguments: Joined = Joined([])
    passed: str = spaced([])

    def changed(self, change: Change) -> "Called":
        tools = [*self.tools, *(call.event.tool for call in change.added)]
        del tools[1 : 1 + len(change.dropped)]
        times, used = Counter(tools), self.used.changed(change, lambda call: call.arguments)
        lists = regrouped(self.lists, change, lambda call: [((call.event.tool, k), v) for k, v in call.fields.items()])
        arguments = Joined([call.event.arguments for call in change.kept if not call.failed], self.arguments)
        return Called(
            tools,
            times,
            dict(zip(tools, range(len(tools)), strict=True)),
            self.tool_words if times.keys() == self.times.keys() else frozenset(name_words(times)),
            self.words.changed(change, lambda call: call.words | call.argument_words),
            self.key_words.changed(change, lambda call: call.key_words),
            self.met_words.changed(change, lambda call: call.met_words),
            self.kinds.changed(change, lambda call: call.kinds),
            self.result_ids.changed(change, lambda call: call.ids),
            regrouped(self.record_ids, change, lambda call: call.record_ids.items()),
            lists,
            self._in_use(lists, used, [*times]),
            used,
            self.used_ids.changed(change, lambda call: call.argument_ids.union(call.arguments)),
            regrouped(self.used_by, change, lambda call: [(call.event.tool, call.arguments)]),
            self.parameters.changed(change, lambda call: () if call.failed else call.arguments.values()),
            arguments,
            spaced(arguments.findall(VALUE)),
        )

    def _in_use(
        self, lists: Mapping[Source, Tally[str]], used: Tally[str], tools: list[str]
    ) -> dict[Source, Tally[str]]:
        """By tool and then by key. A list that has not changed is looked at again only for the values that have."""
        news = used ^ self.used

        def is_in_use(source: Source) -> bool:
            is_as_it_was = lists[source] is self.lists.get(source) and lists[source].isdisjoint(news)
            return source in self.lists_in_use if is_as_it_was else bool(lists[source] & used)

        in_use = filter(is_in_use, lists)
        return {source: lists[source] for source in sorted(in_use, key=lambda it: (tools.index(it[0]), it[1]))}
