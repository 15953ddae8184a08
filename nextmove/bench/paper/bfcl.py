"""Experiment 6: BFCL, with no training on it. Which function, and whether to call one at all."""

import random
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from nextmove.agent.llm import Message
from nextmove.bench.paper.backends import UNTRAINED, Guess, LocalSubject, options_among
from nextmove.bench.paper.lab import Lab
from nextmove.bench.paper.report import PUBLISHED, Column, Findings, Row, Table
from nextmove.bench.paper.rf5c import accuracy
from nextmove.bench.paper.statistics import mean
from nextmove.conversation.events import REPLY, Tool
from nextmove.conversation.tools import parse_tools
from nextmove.data.files.containers import read_records
from nextmove.errors import NextmoveError, first_line

SIZES = (2, 4, 8, 16, 32, 64)
_FOLDER = Path("tool-choice", "bfcl")
_SETS = {
    "which": ("multiple", "live_multiple"),
    "call": ("simple_python", "live_simple"),
    "refrain": ("irrelevance", "live_irrelevance"),
}
FILES = [_FOLDER / f"{name}.jsonl.gz" for names in _SETS.values() for name in names]

_WHICH = {str(size): Column(f"{size} candidates") for size in SIZES} | {"all": Column("All")}
_WHETHER = {
    "accuracy": Column("Right"),
    "call": Column("Calls when it should"),
    "refrain": Column("Refrains when it should"),
    "wrong_confidence": Column("Confidence of wrong calls"),
}


class Case(NamedTuple):
    id: str
    messages: list[Message]
    tools: tuple[Tool, ...]
    answer: str  # the function to call, or REPLY


def read_cases(data: Path, purpose: str) -> list[Case]:
    cases = []
    for file in (data / _FOLDER / f"{name}.jsonl.gz" for name in _SETS[purpose]):
        for record in read_records(file):
            try:
                entry = record.value
                answer = REPLY if purpose == "refrain" else next(iter(entry["ground_truth"][0]))
                cases.append(Case(entry["id"], entry["question"][0], parse_tools(entry["function"]), answer))
            except (LookupError, TypeError, StopIteration, NextmoveError) as error:
                remedy = "It needs `id`, `question`, `function` and, if a call is due, `ground_truth`."
                raise NextmoveError(f"{record.where}: not a BFCL case ({first_line(error)}). {remedy}") from None
    if usable := [case for case in cases if case.tools and case.answer in options_among(*case.tools)]:
        return usable
    raise NextmoveError(f"{data / _FOLDER}: {' and '.join(_SETS[purpose])} hold no usable case. Get them again.")


def check_bfcl(data: Path) -> None:
    for purpose in _SETS:
        read_cases(data, purpose)


def bfcl(lab: Lab) -> Findings:
    assert lab.plan.data
    backend, rng = lab.backend, random.Random(lab.plan.seed)
    every = {purpose: read_cases(lab.plan.data, purpose) for purpose in _SETS}
    count = min(lab.plan.sizes.bfcl_cases, *map(len, every.values()))
    drawn = {purpose: rng.sample(cases, count) for purpose, cases in every.items()}
    pool = [*{tool.name: tool for case in every["which"] for tool in case.tools}.values()]
    asked = [("which", case, tools) for case in drawn["which"] for tools in candidate_lists(case, pool, rng)]
    asked += [(purpose, case, [*case.tools]) for purpose in ("call", "refrain") for case in drawn[purpose]]

    models = {backend.name: backend.probabilities}
    if isinstance(backend, LocalSubject):
        models[UNTRAINED] = backend.untrained
    guesses = defaultdict(list)
    for name, ask in models.items():
        for purpose, case, tools in asked:
            shares = ask(case.messages, options_among(*tools))
            if purpose == "which":
                del shares[REPLY]
            guess = Guess.top(shares)
            place = {"model": name, "case": case.id, "purpose": purpose, "size": len(tools)}
            valid = guess.choice == case.answer if purpose == "which" else _agree_on_calling(guess.choice, case.answer)
            guesses[name].append(place | guess._asdict() | {"valid": valid})

    which = {name: _which(records) for name, records in guesses.items()}
    whether = {name: _whether(records) for name, records in guesses.items()}
    which[f"Jev {PUBLISHED}"] = {"2": 0.990, "64": 0.987, "all": 0.984}
    whether[f"Jev {PUBLISHED}"] = {"accuracy": 0.520, "wrong_confidence": 0.778}
    whether[f"Jev, in will-rice/jev-tool-calling {PUBLISHED}"] = {"accuracy": 0.83}
    source = "BFCL is from bfcl-eval (Apache-2.0)."
    untaught = (
        "nextmove is the simulated world's model, not trained on BFCL." if isinstance(backend, LocalSubject) else ""
    )
    tables = {
        "which": Table("6. BFCL: which function", _WHICH, which, [f"{count} cases at each size.", source, untaught]),
        "whether": Table("6. BFCL: whether to call", _WHETHER, whether, [f"{count} cases of each.", source, untaught]),
    }
    return Findings(tables, [record for records in guesses.values() for record in records])


def candidate_lists(case: Case, pool: Sequence[Tool], rng: random.Random) -> list[list[Tool]]:
    """The right function, the case's own rivals, then other cases' functions. A larger list holds a smaller one."""
    own = sorted(case.tools, key=lambda tool: (tool.name != case.answer, rng.random()))
    names = {tool.name for tool in own}
    ordered = own + [tool for tool in rng.sample(pool, min(len(pool), max(SIZES))) if tool.name not in names]
    return [rng.sample(ordered[:size], size) for size in SIZES if size <= len(ordered)]


def _agree_on_calling(choice: str, answer: str) -> bool:
    return (choice == REPLY) == (answer == REPLY)


def _which(records: Sequence[Row]) -> Row:
    by_size = {str(size): accuracy(records, purpose="which", size=size) for size in SIZES}
    return by_size | {"all": accuracy(records, purpose="which")}


def _whether(records: Sequence[Row]) -> Row:
    wrong_calls = (each for each in records if each["purpose"] == "refrain" and not each["valid"])
    return {purpose: accuracy(records, purpose=purpose) for purpose in ("call", "refrain")} | {
        "accuracy": mean(each["valid"] for each in records if each["purpose"] != "which"),
        "wrong_confidence": mean(each["confidence"] for each in wrong_calls),
    }
