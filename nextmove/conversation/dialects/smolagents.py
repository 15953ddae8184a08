"""smolagents, whose history tells of calls and their results in prose, under roles of its own."""

import re
from collections import Counter

from nextmove.conversation.contents import content_text
from nextmove.conversation.dialects.chat import Chat, Dialect, Message, add_calls
from nextmove.conversation.json_values import first
from nextmove.conversation.reprs import literal

_HEADING = re.compile(r"(?:Call id: .*\n)?(?:Observation:\n)?")
_CODE = "python_interpreter"


def _speaks(message: Message) -> bool:
    return message.get("role") in ("tool-call", "tool-response") and "parts" not in message


def _translate(message: Message, chat: Chat) -> None:
    """A CodeAgent's LLM makes no call: it replies with code, and is then told what the code printed."""
    text = content_text(message.get("content"), Counter())
    if message["role"] == "tool-call":
        if not isinstance(calls := literal(text.removeprefix("Calling tools:").strip()), list):
            chat.skipped["calls skipped because their text does not parse"] += 1
        elif calls := [call for call in calls if first(first(call, "function"), "name") != _CODE]:
            chat.resume()
            add_calls(calls, chat)
        return
    last = chat.messages[-1] if chat.messages else {}
    calls = last.get("tool_calls") or ()
    if last.get("role") == "assistant" and not calls:
        chat.begin("user")
        chat.text(text)
        return
    text = _HEADING.sub("", text, count=1)
    # The results of parallel calls are joined by line breaks.
    for result in lines if len(lines := text.split("\n")) == len(calls) else [text]:
        chat.result(None, result)


DIALECT = Dialect("openinference", "smolagents", _speaks, _translate)
