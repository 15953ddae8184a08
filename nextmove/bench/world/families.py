"""Scenario families, and the making of a task from one. training.toml explains their notation."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from nextmove.bench.world.catalog import ONE_ROW_TABLES, PARAMETERS, ROW_PATTERNS, TOOLS
from nextmove.bench.world.entities import Slots, numbered
from nextmove.bench.world.notation import parse_line, parse_values, typed
from nextmove.bench.world.tables import Tables
from nextmove.bench.world.tasks import ASK, Task, TaskStep

FLAKY_SHARE = 0.06
_PORTUGUESE_SHARE = 0.3  # of the tasks of a family that has such wordings
_OPENER_SHARE, _CLOSER_SHARE = 0.5, 0.3


@dataclass(frozen=True)
class Family:
    name: str
    task_class: str
    steps: list[str]
    en: list[str]
    pt: list[str] = field(default_factory=list)
    facts: list[str] = field(default_factory=list)
    rows: list[str] = field(default_factory=list)
    let: dict[str, str] = field(default_factory=dict)
    answer: str = ""
    refusal: str = ""
    down: str = ""
    unseen: bool = False


@dataclass(frozen=True)
class Material:
    """What the tasks of one split are made from."""

    name: str
    families: list[Family]
    entities: dict[str, Sequence[Any]]
    phrases: dict[str, dict[str, list[str]]]  # by language, then by use


def make_task(material: Material, family: Family, seed: str, facts: Mapping[str, bool] | None = None) -> Task:
    """`facts` overrides those that the seed draws."""
    name = f"{material.name}-{seed}"
    rng = random.Random(name)
    declared = dict(fact.partition("@")[::2] for fact in family.facts)
    facts = {fact: rng.random() < 0.5 for fact in declared} | dict(facts or {})
    slots = Slots(name, material.entities, facts, family.let)
    language = "pt" if rng.random() < _PORTUGUESE_SHARE and family.pt else "en"
    wording = rng.choice(getattr(family, language))
    phrases = {use: rng.choice(options) for use, options in material.phrases[language].items()}
    opener = phrases["opener"] if rng.random() < _OPENER_SHARE else ""
    closer = phrases["closer"] if rng.random() < _CLOSER_SHARE else ""
    steps = _steps(family, slots, phrases)
    return Task(
        id=name,
        family=family.name,
        task_class=family.task_class,
        unseen=family.unseen,
        language=language,
        wording=wording,
        request=opener + slots.fill(wording) + closer,
        facts=facts,
        revealed_by={fact: int(step) for fact, step in declared.items() if step},
        steps=steps,
        answer=slots.fill(family.answer),
        refusal=slots.fill(family.refusal),
        flaky=[tool for tool in TOOLS if rng.random() < FLAKY_SHARE],
        down=slots.fill(family.down),
        tables=_tables(family, steps, slots, facts, name),
    )


def _steps(family: Family, slots: Slots, phrases: Mapping[str, str]) -> list[TaskStep]:
    steps: list[TaskStep] = []
    for number, line in enumerate(map(parse_line, family.steps), 1):
        before = [steps[other - 1] for other in line.after or [number - 1] if other]
        after = sorted({other for step in before for other in (step.number, *step.after)})
        texts = {key: slots.fill(value) for key, value in line.values.items()}
        if line.name == ASK:
            (detail,) = texts.values()
            says = phrases[detail] if "consent" in texts else phrases["detail"].format(detail)
            steps.append(TaskStep(number, ASK, texts, line.when, after, says))
        else:
            arguments = {key: text if PARAMETERS[key].accepts(text) else typed(text) for key, text in texts.items()}
            steps.append(TaskStep(number, line.name, arguments, line.when, after))
    return steps


def _tables(family: Family, steps: Sequence[TaskStep], slots: Slots, facts: Mapping[str, bool], seed: str) -> Tables:
    """Each table in a category that the family touches gets two rows that are beside the point."""
    categories = {TOOLS[step.tool].category for step in steps if step.tool != ASK}
    near = {tool.table for tool in TOOLS.values() if tool.category in categories} - {*ONE_ROW_TABLES}
    changes: dict[tuple[str, int], dict[str, str]] = {(table, 1): {} for table in ONE_ROW_TABLES}
    changes |= {(table, number): {} for table in ROW_PATTERNS if table in near for number in (2, 3)}
    for line in map(parse_line, family.rows):
        if line.when.items() <= facts.items():
            table = line.name.rstrip("23")
            changes[table, int(line.name.removeprefix(table) or 1)] = line.values
    tables: Tables = {}
    # A row's place must not give it away, nor depend on which other rows exist.
    for table, number in sorted(changes, key=lambda row: random.Random(f"{seed} {row}").random()):
        pattern = {key: numbered(value, number) for key, value in parse_values(ROW_PATTERNS[table]).items()}
        row = {key: typed(slots.fill(value)) for key, value in (pattern | changes[table, number]).items()}
        tables.setdefault(table, []).append(row)
    return dict(sorted(tables.items()))
