"""The message dialects, one to a module, and their translation into OpenAI chat messages."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from nextmove.conversation.dialects.chat import Chat, Dialect
from nextmove.conversation.json_values import unpacked
from nextmove.conversation.openai_chat import are_plain
from nextmove.conversation.receipts import receipt_in
from nextmove.errors import NextmoveError, first_line

CHAT = "openai_chat"
_MISSHAPEN = (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError, RecursionError)


@cache
def dialects(name: str | None = None) -> tuple[Dialect, ...]:
    """All of them, or those that `--format` names."""
    modules = (import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__))
    found = tuple(module.DIALECT for module in modules if hasattr(module, "DIALECT"))
    if not (named := tuple(dialect for dialect in found if name in (None, dialect.name))):
        raise NextmoveError(f"There is no format {name!r}. Give one of {', '.join(format_names())}.")
    return named


def format_names() -> list[str]:
    return sorted({dialect.name for dialect in dialects()})


def speaker(message: Any, name: str | None = None) -> Dialect | None:
    """The dialect whose mark the message has."""
    if isinstance(message, dict):
        for dialect in dialects(name):
            if dialect.speaks(message):
                return dialect
    return None


def translate(messages: Any, skipped: Counter[str], name: str | None = None) -> tuple[Chat, Dialect | None]:
    """Also gives the first dialect that was found, other than chat."""
    if not isinstance(messages, list):
        raise NextmoveError("`messages` is not a list. Give the conversation as a list of messages.")
    chat, found = Chat(skipped), None
    if are_plain(messages):
        chat.messages = messages
        return chat, None
    for number, message in enumerate(messages, 1):
        message = unpacked(message) if isinstance(message, str) else message
        # Most rows without a role are of the dialect that the first was, which spares asking all the others.
        is_next = found and isinstance(message, dict) and "role" not in message and found.speaks(message)
        if dialect := found if is_next else speaker(message, name):
            found = found or dialect
            written = chat.written
            try:  # not `well_formed`, which would take as long as the translation
                dialect.translate(message, chat)
            except _MISSHAPEN as error:
                raise _misshapen(f"message {number}", f"as {dialect.title}", error) from None
            if chat.written > written:
                chat.charge(receipt_in(message))
        elif name and name != CHAT and (other := speaker(message)):
            raise NextmoveError(f"message {number} is in the format {other.name}, not {name}. Leave out --format.")
        else:
            chat.plain(message)
    return chat, found


@contextmanager
def well_formed(what: str, form: str) -> Iterator[None]:
    """Dialects index into their types freely, and what does not fit is named here."""
    try:
        yield
    except _MISSHAPEN as error:
        raise _misshapen(what, form, error) from None


def _misshapen(what: str, form: str, error: Exception) -> NextmoveError:
    if isinstance(error, RecursionError):  # text within a record may nest deeper than the record does
        return NextmoveError(f"{what} is nested too deeply. Flatten or remove it.")
    problem = f"it has no {error}" if isinstance(error, KeyError) else first_line(error)
    return NextmoveError(f"{what} is not well formed {form} ({problem}). Repair or remove it.")
