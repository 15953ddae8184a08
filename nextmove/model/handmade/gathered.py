"""What the user's messages hold between them, and what the calls do. Each changes only with events of its kind."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nextmove.model.handmade.event_facts import VALUE, spaced
from nextmove.model.handmade.tallies import CountedSet, JoinedText, Shift, regrouped
from nextmove.model.words import name_words

_MOST_LITERALS = 64

Source = tuple[str, str]  # a tool, and a key in its results


class AllRequests(NamedTuple):
    words: CountedSet[str] = CountedSet({})
    ids: CountedSet[str] = CountedSet({})
    ids_by_shape: Mapping[str, CountedSet[str]] = {}
    literals: CountedSet[tuple[str, str, str]] = CountedSet({})
    given: Sequence[tuple[str, str, str]] = ()  # the first of those
    text: JoinedText = JoinedText([])

    def changed(self, change: Shift) -> "AllRequests":
        literals = self.literals.changed(change, lambda request: request.literals)
        appended = None if change.dropped else " ".join(request.event.text for request in change.added)
        return AllRequests(
            self.words.changed(change, lambda request: request.words),
            self.ids.changed(change, lambda request: request.ids),
            regrouped(self.ids_by_shape, change, lambda request: request.ids_by_shape.items()),
            literals,
            self.given if literals is self.literals else sorted(literals)[:_MOST_LITERALS],
            JoinedText([request.event.text for request in change.kept], self.text, appended),
        )


class AllCalls(NamedTuple):
    tools: Sequence[str] = ()  # of each call
    times: Mapping[str, int] = {}  # by tool, in the order of their first calls
    latest: Mapping[str, int] = {}  # by tool, the place of its latest call
    tool_words: frozenset[str] = frozenset()
    words: CountedSet[str] = CountedSet({})
    key_words: CountedSet[str] = CountedSet({})
    met_words: CountedSet[str] = CountedSet({})
    kinds: CountedSet[str] = CountedSet({})
    result_ids: CountedSet[str] = CountedSet({})
    record_ids: Mapping[tuple[frozenset[str], str], CountedSet[str]] = {}  # by the record's label, and key
    lists: Mapping[Source, CountedSet[str]] = {}
    # Those of which some value has become an argument: the agent may be walking them.
    lists_in_use: Mapping[Source, CountedSet[str]] = {}
    used: CountedSet[str] = CountedSet({})  # the values that were passed
    used_ids: CountedSet[str] = CountedSet({})  # those, and the identifiers inside them
    used_by: Mapping[str, CountedSet[str]] = {}  # by tool
    # These three are of the calls that worked.
    parameters: CountedSet[str] = CountedSet({})
    arguments: JoinedText = JoinedText([])
    passed: str = spaced([])

    def changed(self, change: Shift) -> "AllCalls":
        tools = [*self.tools, *(call.event.tool for call in change.added)]
        del tools[1 : 1 + len(change.dropped)]
        times, used = Counter(tools), self.used.changed(change, lambda call: call.arguments)
        lists = regrouped(self.lists, change, lambda call: [((call.event.tool, k), v) for k, v in call.fields.items()])
        arguments = JoinedText([call.event.arguments for call in change.kept if not call.failed], self.arguments)
        return AllCalls(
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
        self, lists: Mapping[Source, CountedSet[str]], used: CountedSet[str], tools: list[str]
    ) -> dict[Source, CountedSet[str]]:
        """By tool and then by key. A list that has not changed is looked at again only for the values that have."""
        news = used ^ self.used

        def is_in_use(source: Source) -> bool:
            is_as_it_was = lists[source] is self.lists.get(source) and lists[source].isdisjoint(news)
            return source in self.lists_in_use if is_as_it_was else bool(lists[source] & used)

        in_use = filter(is_in_use, lists)
        return {source: lists[source] for source in sorted(in_use, key=lambda it: (tools.index(it[0]), it[1]))}
