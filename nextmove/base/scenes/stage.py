"""What one scene is put together from: a catalog, two of its tools, and wordings drawn at random."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from random import Random
from typing import NamedTuple

from nextmove.base.scenes.material import Job, Material, forms, nouns
from nextmove.conversation.events import REPLY, Event, Tool
from nextmove.model.words import spoken

_SLOT = re.compile(r"\{(\w+)\}")
_SENTENCE_START = re.compile(r"(?:^|(?<=[.!?] ))[a-z]")
_NAMINGS: tuple[Callable[[str], str], ...] = (
    *[str] * 5,
    lambda name: name[0] + spoken(name).title().replace(" ", "")[1:],
    lambda name: "_".join(reversed(name.split("_", 1))),
    "app.{}".format,
    "mcp__home__{}".format,
)


class Scene(NamedTuple):
    """A conversation so far, and what is right at its end."""

    kind: str
    events: tuple[Event, ...]
    tools: tuple[Tool, ...]
    act: str  # of the user's last turn
    wanted: tuple[str, ...]  # by that turn
    ruled_out: tuple[str, ...]
    action: str
    done: bool | None  # None where either answer would do


class Stage:
    """`job` is the tool that the scene is about, and `other` is a second of the same catalog."""

    def __init__(self, material: Material, rng: Random, writing: bool = False, named: Tool | None = None) -> None:
        self.rng, self._wordings = rng, material.wordings
        catalog, foreign = rng.sample(material.catalogs, 2)
        self.job = rng.choice([job for job in catalog.jobs if not (writing and job.tool.read_only)] or catalog.jobs)
        rest = rng.sample([job for job in catalog.jobs if job is not self.job], len(catalog.jobs) - 1)
        self.other, self.stranger = rest[0], rng.choice(foreign.jobs)
        extras = [job for job in foreign.jobs if job is not self.stranger][: rng.choice((0, 0, 0, 2))]
        self._offered = [self.job, *rest[: rng.choice((1, 2, 3, 9, 9))], *extras][:8]
        self.lookups = [job for job in self._offered[1:] if job.tool.read_only]
        self._naming, self._described = rng.choice(_NAMINGS), rng.random() > 0.15
        if named:  # a real tool, whose name is all the phrase that there is
            verb, _, thing = spoken(named.name).partition(" ")
            self.job = self.job._replace(tool=named, phrases=[f"{verb} [the {thing}]"])
        self._phrase = rng.choice(self.job.phrases)
        self.events = [Event("system", catalog.system)] * (rng.random() < 0.4)

    def chance(self, share: float) -> bool:
        return self.rng.random() < share

    def name(self, job: Job) -> str:
        return str(self._naming(job.tool.name))

    def line(self, kind: str, pronoun: float = 0, assistant: bool = False, **slots: str) -> str:
        """A wording of this kind, with its slots filled."""
        phrase = self._phrase if self.chance(0.6) else self.rng.choice(self.job.phrases)
        values = forms(phrase, self.rng, pronoun, assistant) | {"n": str(self.rng.randint(4, 59))}
        values["other"] = forms(self.rng.choice(self.other.phrases), self.rng, 0.3)["do"]
        values |= nouns(self.job.tool) | {f"other_{slot}": text for slot, text in nouns(self.other.tool).items()}
        values["fact"] = self.rng.choice(self._wordings["fact"])
        text = _SLOT.sub(lambda slot: (values | slots)[slot[1]], self.rng.choice(self._wordings[kind]))
        return _SENTENCE_START.sub(lambda letter: letter[0].upper(), text)

    def request(self, job: Job) -> str:
        if self.chance(0.45):
            return self.rng.choice(job.requests)
        return self.line("request", 0, False, **forms(self.rng.choice(job.phrases), self.rng), **nouns(job.tool))

    def asked(self, job: Job) -> None:
        """An earlier request. These have few wordings, as each new one must be encoded."""
        self.events.append(Event("user", self.rng.choice([*job.requests, forms(job.phrases[0], self.rng)["do"]])))

    def padded(self, text: str) -> str:
        """With courtesies that change nothing."""
        if self.chance(0.2):
            text = f"{self.line('opener')} {text}"
        return joined(text, self.line("closer")) if self.chance(0.15) else text

    def user(self, text: str) -> None:
        self.events.append(Event("user", text + "." * (text[-1].isalnum() and self.chance(0.6))))

    def reply(self, kind: str) -> None:
        self.events.append(Event("reply", self.line(kind, 0.2, assistant=True)))

    def call(self, job: Job, result: str = "") -> None:
        arguments = dict.fromkeys(job.tool.parameters["required"], self._phrase.split()[-1].strip("[]"))
        record = {"result": self.line("fact")} if job.tool.read_only else {"status": "ok", "id": self.rng.randint(1, 9)}
        self.events.append(Event("call", result or json.dumps(record), self.name(job), json.dumps(arguments)))

    def served(self, job: Job) -> None:
        """A whole exchange."""
        self.asked(job)
        self.call(job)
        self.reply("answer" if job.tool.read_only else "report")

    def scene(
        self,
        kind: str,
        act: str,
        wanted: tuple[Job, ...] = (),
        ruled_out: tuple[Job, ...] = (),
        done: bool | None = False,
    ) -> Scene:
        tools = [
            replace(job.tool, name=self.name(job), description=job.tool.description * self._described)
            for job in self.rng.sample(self._offered, len(self._offered))
        ]
        names, barred = (
            [*map(self.name, jobs)] for jobs in (wanted, self._offered if act == "declines" else ruled_out)
        )
        tools = [*{tool.name: tool for tool in tools}.values()]
        return Scene(kind, (*self.events,), (*tools,), act, (*names,), (*barred,), [*names, REPLY][0], done)


def joined(first: str, second: str) -> str:
    return f"{first}{'.' * first[-1].isalnum()} {second}"
