"""ToolAlpaca (tangqiaoyu/ToolAlpaca, Apache-2.0; model-labelled): instructions for 21 web APIs."""

import json
import re
from collections.abc import Iterator
from functools import partial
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

_EARLIER = re.compile(r'"?\$\{(\w+)[^}]* from (\w+)\}"?')  # as in ${animeId from searchAnime}


def episodes(data: Path) -> Iterator[Episode]:
    folder, rng = data / "tool-choice" / "toolalpaca", Random("toolalpaca")
    apis = [api for file in ("eval_real", "eval_simulated") for api in records(folder / f"{file}.jsonl.gz")]
    own = [{name: _tool(name, api) for name in api["Function_Projection"]} for api in apis]
    pool = Pool(tool for tools in own for tool in tools.values())
    for api, tools in zip(apis, own, strict=True):
        for number, (request, calls) in enumerate(zip(api["Instructions"], api["Golden_Answers"], strict=True)):
            try:
                steps = _steps(calls, tools, api["Function_Description"], rng)
            except (KeyError, ValueError):  # an unlisted tool, or a value that nothing in the record supplies
                continue
            if steps:
                offered = pool.offer([*tools.values()], request, rng)
                yield from served(f"toolalpaca/{api['Name']}/{number}", request, steps, offered, rng)


def _tool(name: str, api: dict[str, Any]) -> Tool:
    description, _, rest = api["Function_Description"][name].partition("Parameters: ")
    parameters = {}
    for parameter, text in json.JSONDecoder().raw_decode(rest)[0].items():
        kind, _, about = str(text).removeprefix("Required. ").partition(". ")
        parameters[parameter] = {
            "type": kind,
            "description": about.strip(),
            "required": str(text).startswith("Required"),
        }
    method = api["Function_Projection"][name][1]
    return Tool(name, description.strip() or api["Description"], schema(parameters), read_only=method == "get")


def _steps(calls: list[dict[str, str]], tools: dict[str, Tool], texts: dict[str, str], rng: Random) -> list[MadeCall]:
    steps: list[MadeCall] = []
    for call in calls:
        tool = tools[call["Action"]]
        text = _EARLIER.sub(partial(_supplied, {step.tool.name: step for step in steps}, rng), call["Action_Input"])
        if "${" in text:
            raise ValueError(text)
        structure = texts[tool.name].partition("Structure:")[2]
        outputs: dict[str, Any] = {field: {} for field in re.findall(r"[{,] ?(\w+)(?=[,}])", structure)}
        steps.append(MadeCall(tool, json.loads(text), made_up_result(outputs, rng)))
    return steps


def _supplied(earlier: dict[str, MadeCall], rng: Random, reference: re.Match[str]) -> str:
    field, tool = reference.groups()
    return json.dumps(earlier[tool].result.setdefault(field, made_up(field, rng)))
