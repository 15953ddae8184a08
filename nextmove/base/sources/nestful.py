"""NESTFUL (IBM/NESTFUL, Apache-2.0; curated by its authors): calls that take their arguments from earlier results."""

import re
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import Any

from nextmove.base.sources.pool import Pool
from nextmove.base.sources.records import records
from nextmove.base.sources.requests import MadeCall, served
from nextmove.base.sources.results import made_up_result
from nextmove.base.sources.schemas import schema
from nextmove.base.written.entities import made_up
from nextmove.conversation.events import Tool
from nextmove.data.episodes import Episode

_EARLIER = re.compile(r"\$(var\d+)([^$]*)\$")  # as in $var1.skyId$
_PARAMETER_KEYS = ("path_parameters", "query_parameters", "parameters")


def episodes(data: Path) -> Iterator[Episode]:
    folder, rng = data / "tool-choice" / "nestful", Random("nestful")
    for part in ("executable", "non-executable-glaive"):
        specs = {each["name"]: each for each in records(folder / f"{part}-spec.jsonl.gz")}
        pool = Pool(map(_tool, specs.values()))
        for number, record in enumerate(records(folder / f"{part}-data.jsonl.gz")):
            calls = [call for call in record["output"] if call["name"] != "var_result"]
            if not calls or any(call["name"] not in specs for call in calls):
                continue
            steps: list[MadeCall] = []
            results: dict[str, dict[str, Any]] = {}
            for call in calls:
                arguments = _resolved(call["arguments"], results, rng)
                result = results[call.get("label")] = made_up_result(specs[call["name"]]["output_parameters"], rng)
                steps.append(MadeCall(pool.tools[call["name"]], arguments, result))
            offered = pool.offer([step.tool for step in steps], record["input"], rng)
            yield from served(f"nestful/{part}/{number}", record["input"], steps, offered, rng)


def _tool(spec: dict[str, Any]) -> Tool:
    parameters = {name: about for key in _PARAMETER_KEYS for name, about in spec.get(key, {}).items()}
    return Tool(spec["name"], spec["description"], schema(parameters), read_only=spec.get("method") == "GET")


def _resolved(value: Any, results: dict[str, dict[str, Any]], rng: Random) -> Any:
    """A field that is referred to is added to its result, if the result lacks it."""

    def earlier(reference: re.Match[str]) -> str:
        result = results.get(reference[1], {})
        field = reference[2].rpartition(".")[2] or next(iter(result), "result")
        return str(result.setdefault(field, made_up(field, rng)))

    if isinstance(value, dict):
        return {key: _resolved(each, results, rng) for key, each in value.items()}
    if isinstance(value, list):
        return [_resolved(each, results, rng) for each in value]
    return _EARLIER.sub(earlier, value) if isinstance(value, str) else value
