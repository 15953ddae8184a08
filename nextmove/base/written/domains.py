"""Reading the domains' TOML files.

A file has a `system` prompt, `reads` and `writes` (its tools), `flows`, `unserved` requests, and `values` for fields
that `made_up` would not suit. A service domain also names the tools that `identify` the user and reach a `human`.

A tool is `"name(required, optional?)" = [description, result]`. A result lists its fields: `date` is the case's value
of that name, `status=open` is fixed, `visit_id*` is a list of ids, and `visit_id*date,doctor` is a list of records.

A flow is `[steps, wording, ...]`, and its steps may end with `| what the agent asks leave to do`.

    tool            a call, whose arguments are the episode's values of the same names
    tool:a=b,c={d}  with these values set first
    tool*           a call for each item of an earlier list
    ?tool           skipped if the request gives an id
    tool~other      it may find nothing, and then `other` is called; with no other, itself without optional arguments
    PICK            the user chooses from the latest list
    REFUSE          the latest result rules the request out

A wording is English unless it starts like `pt: `. It may leave out its `[ part in brackets]`, and then the agent asks.
"""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from random import Random
from typing import Any, NamedTuple

from nextmove.base.written.entities import made_up
from nextmove.conversation.events import Tool
from nextmove.model.words import spoken

_STEP = re.compile(r"(\?)?([\w.-]+)(\*)?(?:(~)([\w.-]*))?(?::(.+))?")


class Wording(NamedTuple):
    language: str
    text: str


class FlowStep(NamedTuple):
    name: str
    finding: bool = False
    each: bool = False
    broader: str = ""
    settings: tuple[tuple[str, str], ...] = ()


class Flow(NamedTuple):
    steps: list[FlowStep]
    gist: str
    wordings: list[Wording]


@dataclass(frozen=True)
class Domain:
    name: str
    system: str
    tools: dict[str, Tool]
    results: dict[str, list[str]]
    values: dict[str, list[str]]
    flows: list[Flow]
    unserved: list[Wording]
    identify: list[str]
    human: str


@cache
def domains() -> list[Domain]:
    found = sorted(files(__package__).joinpath("catalogs").iterdir(), key=lambda file: file.name)
    return [read_domain(file.name.removesuffix(".toml"), file.read_text("utf-8")) for file in found]


def read_domain(name: str, text: str) -> Domain:
    data = tomllib.loads(text)
    tools, results = {}, {}
    for table in ("reads", "writes"):
        for signature, (description, result) in data[table].items():
            tool = _tool(signature, description, read_only=table == "reads")
            tools[tool.name], results[tool.name] = tool, result.split()
    flows, unserved = [*map(_flow, data["flows"])], [*map(_wording, data["unserved"])]
    people = data.get("identify", []), data.get("human", "")
    return Domain(name, data["system"], tools, results, data.get("values", {}), flows, unserved, *people)


def _tool(signature: str, description: str, read_only: bool) -> Tool:
    name, *parameters = re.findall(r"[\w.?-]+", signature)
    properties = {field: _property(field) for field in (each.rstrip("?") for each in parameters)}
    required = [each for each in parameters if not each.endswith("?")]
    return Tool(name, description, {"type": "object", "properties": properties, "required": required}, read_only)


def _property(field: str) -> Mapping[str, Any]:
    example, about = made_up(field, Random(0)), f"The {spoken(field).lower()}"
    shown = f", such as '{example}'" if about.endswith(" id") and len(field) % 2 else ""  # as some real schemas do
    return {"type": "string" if isinstance(example, str) else "number", "description": f"{about}{shown}."}


def _flow(entry: list[str]) -> Flow:
    steps, _, gist = entry[0].partition(" | ")
    return Flow([*map(_step, steps.split())], gist, [*map(_wording, entry[1:])])


def _step(text: str) -> FlowStep:
    if not (found := _STEP.fullmatch(text)):
        raise ValueError(f"{text!r} is not a step")
    finding, name, each, widens, broader, settings = found.groups()
    pairs = tuple(re.findall(r"(\w+)=([^,]+)", settings or ""))
    return FlowStep(name, bool(finding), bool(each), (broader or name) if widens else "", pairs)


def _wording(text: str) -> Wording:
    return Wording(text[:2], text[4:]) if re.match("(pt|es|ko): ", text) else Wording("en", text)
