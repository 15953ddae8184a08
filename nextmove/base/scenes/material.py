"""The catalogs and wordings that scenes are made of, in two parts, so that the reader can be tried on unseen ones."""

import re
import tomllib
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from random import Random
from typing import NamedTuple, TypeVar

from nextmove.conversation.events import Tool
from nextmove.model.words import spoken

HELD_OUT, TAUGHT = 0, 1  # the reader never sees the first part, so the blend can learn there how far to trust it
SIXTHS = (1, 5)  # of the material, in each part

Item = TypeVar("Item")

_SIGNATURE = re.compile(r"(\??)(\w+)\((.*)\)")
_OBJECT = re.compile(r"\[(.+?)\]")
_DOUBLED = "set put get stop cut run let shut drop skip ship log scan zip pin unpin ban top tip bar jot spin grep scrap"
_DOUBLED += " cancel commit submit transfer enrol annul unzip reset swap"
_PAST = {"set": "set", "put": "put", "get": "got", "cut": "cut", "run": "ran", "let": "let", "shut": "shut"}
_PAST |= {"make": "made", "take": "took", "give": "gave", "send": "sent", "find": "found", "see": "saw", "go": "went"}
_PAST |= {"tell": "told", "buy": "bought", "sell": "sold", "pay": "paid", "keep": "kept", "bring": "brought"}
_PAST |= {"write": "wrote", "read": "read", "freeze": "froze", "unfreeze": "unfroze", "throw": "threw", "draw": "drew"}
_PAST |= {"withdraw": "withdrew", "hold": "held", "leave": "left", "wake": "woke", "ring": "rang", "reset": "reset"}
_PAST |= {"stick": "stuck", "undo": "undid", "redo": "redid", "shrink": "shrank", "spin": "spun", "light": "lit"}
_LIGHT_VERBS = "create make request book place set add issue send take run file"
_AS_ASSISTANT = {"my": "your", "our": "your", "me": "you", "I": "you", "I'm": "you're", "I've": "you've"}


class Job(NamedTuple):
    """A tool, and the ways to ask for it."""

    tool: Tool
    phrases: list[str]
    requests: list[str]
    follow_ups: list[str]


class Workplace(NamedTuple):
    system: str
    jobs: list[Job]


class Material(NamedTuple):
    catalogs: list[Workplace]
    wordings: dict[str, list[str]]


@cache
def material(part: int) -> Material:
    written = tomllib.loads(_text("turns.toml")) | tomllib.loads(_text("texts.toml"))
    wordings = {
        name: dealt([each.replace("\\n", "\n") for each in re.split(r" \| |\n", text.strip())], part)
        for name, text in written.items()
    }
    return Material(dealt([*map(_catalog, _text("catalogs.txt").split("\n= ")[1:])], part), wordings)


def forms(phrase: str, rng: Random, pronoun: float = 0, assistant: bool = False) -> dict[str, str]:
    """A verb phrase for each slot of a wording. `pronoun` is the chance that its object becomes "it"."""
    thing = found[1] if (found := _OBJECT.search(phrase)) else "the item"
    words = _OBJECT.sub("it" if rng.random() < pronoun else r"\1", phrase).split()
    verb, *rest = (_AS_ASSISTANT.get(word, word) if assistant else word for word in words)
    stem = verb + verb[-1] if verb in _DOUBLED.split() else verb.removesuffix("e")
    past = _PAST.get(verb) or re.sub(r"(?<=[^aeo])y$", "i", stem) + "ed"
    verbs = {"do": verb, "doing": "seeing" if verb == "see" else stem + "ing", "did": past}
    return {slot: " ".join([form, *rest]) for slot, form in verbs.items()} | {"thing": thing}


def nouns(tool: Tool) -> dict[str, str]:
    """For the slots that speak of a tool without a verb phrase."""
    verb, _, thing = spoken(tool.name).partition(" ")
    noun = f"the {thing}" if thing and (tool.read_only or verb in _LIGHT_VERBS.split()) else f"the {thing} {verb}"
    return {"noun": " ".join(noun.split()), "result": f"the {thing or 'thing'} {forms(verb, Random())['did']}"}


def dealt(items: Sequence[Item], part: int) -> list[Item]:
    shuffled = Random(0).sample(items, len(items))
    return [item for place, item in enumerate(shuffled) if min(place % sum(SIXTHS), TAUGHT) == part]


def _catalog(text: str) -> Workplace:
    system, *lines = text.strip().splitlines()
    return Workplace(system, [_job(*(cell.strip() for cell in line.split("|"))) for line in lines])


def _job(signature: str, description: str, *ways: str) -> Job:
    reads, name, listed = _SIGNATURE.findall(signature)[0]
    required = re.findall(r"\w+", listed)
    schema = {"type": "object", "properties": {key: {"type": "string"} for key in required}, "required": required}
    return Job(Tool(name, description, schema, bool(reads)), *([*filter(None, way.split("; "))] for way in ways))


def _text(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")
