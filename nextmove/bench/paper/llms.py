"""The LLMs of a run: scripted stand-ins, or real endpoints whose replies are kept on disk."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from nextmove.agent.calls import call_message
from nextmove.agent.llm import Completion, Message
from nextmove.agent.openai_llm import OpenAILLM
from nextmove.bench.paper.endpoints import read_endpoint
from nextmove.bench.paper.plan import Plan
from nextmove.bench.world.stand_ins import Profile, StandIn
from nextmove.bench.world.world import World
from nextmove.conversation import openai_chat
from nextmove.conversation.events import Tool
from nextmove.conversation.tools import openai_tool
from nextmove.cost import Usage
from nextmove.errors import NextmoveError

ESCALATE = Tool("escalate", "Hand this step to a stronger model. Call it whenever you are unsure of the next step.")
_PRICES = ("input_price", "output_price")


class CachedLLM:
    def __init__(self, llm: OpenAILLM, folder: Path, identity: list[Any], world: World) -> None:
        self._llm, self._folder, self._identity, self._world = llm, folder, identity, world
        self.prices, self.input_price, self.output_price = llm.prices, llm.input_price, llm.output_price

    def complete(self, messages: list[Message], tools: list[dict[str, Any]], /) -> Completion:
        # Events have no call ids, which differ from run to run. Each trial is a new sample, or retries would be futile.
        request = json.dumps([self._identity, self._world.trial, openai_chat.events(messages), tools])
        file = self._folder / f"{sha256(request.encode()).hexdigest()}.json"
        with suppress(FileNotFoundError, ValueError, TypeError):  # a damaged reply is asked for again
            kept = json.loads(file.read_bytes())
            return Completion(**kept | {"usage": Usage(**kept["usage"]) if "usage" in kept else None})
        if (completion := self._llm.complete(messages, tools)).cut:
            return completion
        self._folder.mkdir(exist_ok=True)
        draft = file.with_suffix(f".{os.getpid()}")
        draft.write_text(json.dumps(completion._asdict() | {"usage": vars(completion.usage)}))
        draft.replace(file)
        return completion


class SelfEscalating:
    """B3's cheap LLM. The loop hands a call of a tool that it did not offer to the strong one, and pays for both."""

    def __init__(self, llm: StandIn | CachedLLM) -> None:
        self._llm, self.input_price, self.output_price = llm, llm.input_price, llm.output_price

    def complete(self, messages: list[Message], tools: list[dict[str, Any]], /) -> Completion:
        if not isinstance(self._llm, StandIn):
            return self._llm.complete(messages, [*tools, openai_tool(ESCALATE)])
        completion = self._llm.complete(messages, tools)
        escalates = self._llm.escalates(messages)
        return completion._replace(message=call_message(ESCALATE.name, {})) if escalates else completion


class Player(NamedTuple):
    """An LLM, yet to be put into one task's world."""

    name: str
    scripted: bool
    prices: tuple[float, float]
    join: Callable[[World], StandIn | CachedLLM]


def stand_in(profile: Profile, plan: Plan) -> Player:
    return Player(profile.name, True, profile.prices, lambda world: StandIn(profile, world, plan.seed))


def real_llm(flag: str, text: str, replaces: Profile, plan: Plan) -> Player:
    """It must answer once now, with a tool on offer. Its prices default to those of the stand-in that it replaces."""
    url, key, settings = read_endpoint(flag, text, ("model", *_PRICES))
    name = settings.get("model", "default")  # a server with one model takes any name
    try:
        reading, writing = (float(settings.get(*pair)) for pair in zip(_PRICES, replaces.prices, strict=True))
        llm = OpenAILLM(name, base_url=url, api_key=key, input_price=reading, output_price=writing)
        llm.complete([{"role": "user", "content": "Say OK."}], [openai_tool(ESCALATE)])
    except (NextmoveError, ValueError) as error:
        remedy = "Give URL,model=NAME of a running OpenAI-compatible endpoint, with prices as numbers."
        raise NextmoveError(f"{flag}: {str(error).rstrip('.')}. {remedy}") from None
    identity = [url, name, plan.seed]
    return Player(name, False, (reading, writing), lambda world: CachedLLM(llm, plan.out / "replies", identity, world))
