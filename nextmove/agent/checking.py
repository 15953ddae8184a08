"""What the loop and Reflexion check at the start, while no tool has changed anything."""

import inspect
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from nextmove.agent.calls import Functions
from nextmove.agent.llm import LLM, Message
from nextmove.agent.runs import Author
from nextmove.conversation import openai_chat
from nextmove.errors import NextmoveError
from nextmove.gate.objects import as_json


def checked_functions(functions: Functions, tools: Collection[str]) -> Functions:
    if not isinstance(functions, Mapping):
        raise NextmoveError("`functions` is not a mapping. Give a dict from each tool's name to its function.")
    for name, function in functions.items():
        if name not in tools:
            raise NextmoveError(f"The function {name!r} is for no tool. Check its spelling against the tool list.")
        check_plain(f"The function for {name!r}", function)
    if missing := [name for name in tools if name not in functions]:
        raise NextmoveError(f"There is no function for {', '.join(missing)}. Give one for each of the gate's tools.")
    return dict(functions)


def check_plain(what: str, function: object) -> None:
    """An async function would seem to work, and do nothing."""
    if not callable(function) or inspect.iscoroutinefunction(function):
        raise NextmoveError(f"{what} is async or not callable. Give a plain function.")


def checked_count(name: str, value: int, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise NextmoveError(f"`{name}` is {value!r}. Give a whole number, {least} or more.")
    return value


def checked_switch(name: str, value: bool) -> bool:
    if value not in (True, False):
        raise NextmoveError(f"`{name}` is {value!r}. Give True or False.")
    return value


def checked_llms(strong: LLM, cheap: LLM | None) -> dict[Author, LLM]:
    llms: dict[Author, LLM] = {"strong": strong} if cheap is None else {"strong": strong, "cheap": cheap}
    for name, llm in llms.items():
        if not callable(getattr(llm, "complete", None)):
            raise NextmoveError(f"`{name}` has no `complete` method. Give an LLM, such as an `OpenAILLM`.")
    return llms


def checked_messages(messages: Sequence[Message]) -> list[Message]:
    """A copy. The gate would escalate every step of messages in another form."""
    copy: Any = as_json([*messages]) if isinstance(messages, list | tuple) else messages
    if not openai_chat.events(copy):
        raise NextmoveError("There are no messages. Give at least the user's request.")
    return list(copy)
