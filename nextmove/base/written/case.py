"""The values behind one request, and the arguments and results that follow from them."""

import re
from collections.abc import Mapping
from random import Random
from typing import Any

from nextmove.base.written.domains import Domain, Wording
from nextmove.base.written.entities import made_up
from nextmove.conversation.events import Tool

_FIELD = re.compile(r"\{(\w+)\}")
_OPTIONAL = re.compile(r"\[([^]]*)\]")
_ID = re.compile(r"(_id|Id|_number|_ref|_key|_code)$")

Item = dict[str, Any]


def is_id(field: str) -> bool:
    return bool(_ID.search(field))


class Case:
    def __init__(self, domain: Domain, rng: Random, known: Mapping[str, Any]) -> None:
        self._domain, self._rng = domain, rng
        self.values: Item = dict(known)
        self.said: set[str] = set()  # the fields that the user gave
        self.withheld: set[str] = set()  # and those that must be asked for
        self.lists: dict[
            str, list[Item]
        ] = {}  # by id field. One item of each is `values` itself: the one that is meant

    def value(self, field: str, item: Item | None = None) -> Any:
        item = self.values if item is None else item
        if field not in item:
            listed = self._domain.values.get(field)
            item[field] = self._rng.choice(listed) if listed else made_up(field, self._rng)
        return item[field]

    def fill(self, text: str) -> str:
        return _FIELD.sub(lambda found: str(self.value(found[1])), text)

    def request(self, wording: Wording, complete: bool) -> str:
        text = _OPTIONAL.sub(r"\1" if complete else "", wording.text)
        self.said = {*_FIELD.findall(text)}
        self.withheld = {*_FIELD.findall(wording.text)} - self.said
        return self.fill(text)

    def arguments(self, tool: Tool, item: Item | None = None, optional: bool = True) -> Item:
        """`item` gives its id or its name, and the case the rest."""
        wanted = [*tool.parameters["required"], *(self.said if optional else ())]
        fields = [field for field in tool.parameters["properties"] if field in wanted]
        own = {field for field in item or () if is_id(field) or field in self.lists}
        return {field: self.value(field, item if field in own else None) for field in fields}

    def result(self, tool: Tool, item: Item | None = None, fixed: Mapping[str, str] | None = None) -> Item:
        result: Item = {}
        for entry in self._domain.results[tool.name]:
            field, mark, rest = re.split(r"([*=]|$)", entry, maxsplit=1)
            if mark == "*":
                items = self._list(field)
                rows = [{key: self.value(key, each) for key in (field, *rest.split(","))} for each in items if rest]
                name = _ID.sub("", field) if rest else field
                result[f"{name}s"] = rows or [self.value(field, each) for each in items]
            elif mark == "=":
                result[field] = (fixed or {}).get(field, rest)
            else:
                result[field] = self.value(field, item if tool.read_only or is_id(field) else None)
        return result

    def _list(self, field: str) -> list[Item]:
        items = self.lists.pop(field, None)  # and put back last, as the latest
        if items is None:
            items = [{} for _ in range(self._rng.randint(1, 3))]
            if names := [name for name in self._domain.values.get(field, ()) if name != self.value(field)]:
                items = [{field: name} for name in self._rng.sample(names, len(items))]
            items.insert(self._rng.randint(0, len(items)), self.values)
        self.lists[field] = items
        return items
