"""Seal-Tools (fairyshine/Seal-Tools, Apache-2.0; model-labelled): one call or several, among 4,076 tools."""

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
from nextmove.conversation.events import Tool
from nextmove.data.episodes import Episode

_FILES = ("dev", "test_in_domain", "test_out_domain")  # upstream's names: nextmove is measured on none of them
_EARLIER = re.compile(r"API_call_\d+")


def episodes(data: Path) -> Iterator[Episode]:
    folder, rng = data / "tool-choice" / "seal-tools", Random("seal-tools")
    specs = {each["api_name"]: each for each in records(folder / "tool.jsonl.gz")}
    pool = Pool(
        Tool(name, it["api_description"], schema(it["parameters"], it["required"])) for name, it in specs.items()
    )
    for record in (record for file in _FILES for record in records(folder / f"{file}.jsonl.gz")):
        if _EARLIER.search(record["query"]) or any(call["api"] not in specs for call in record["calling"]):
            continue
        steps: list[MadeCall] = []
        outputs: dict[str, Any] = {}
        for call in record["calling"]:
            arguments = {name: _resolved(value, outputs) for name, value in call["parameters"].items()}
            fields = specs[call["api"]]["responses"].items()
            result = {name: made_up_result({name: about}, rng)[name] for name, about in fields}
            outputs |= zip(call["responses"], result.values(), strict=False)
            steps.append(MadeCall(pool.tools[call["api"]], arguments, result or made_up_result({}, rng)))
        offered = pool.offer([step.tool for step in steps], record["query"], rng)
        yield from served(f"seal-tools/{record['id']}", record["query"], steps, offered, rng)


def _resolved(value: Any, outputs: dict[str, Any]) -> Any:
    found = _EARLIER.search(str(value))
    return outputs.get(found[0], value) if found else value
