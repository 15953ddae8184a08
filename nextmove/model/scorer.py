"""What every generation of the scorer takes and gives."""

from collections.abc import Sequence

from nextmove.conversation.events import REPLY, Tool
from nextmove.model.encoder.encoder import Passage
from nextmove.model.words import spoken

Option = tuple[str, str]  # a name and a description, which may be empty
REPLY_TOOL = Tool(REPLY, "Reply to the user.")


def options_of(tools: Sequence[Tool]) -> list[Option]:
    """What an agent with these tools can choose from, replying first."""
    return [(REPLY, ""), *((tool.name, tool.description) for tool in tools)]


REPLIES = ("answer", "ask", "cannot")

TOOL_TOKENS = 128
MATCHED_TOKENS = 32  # a description says what the tool does first, and then how


def describe(tool: Tool) -> Passage:
    text = f"{spoken(tool.name)}: {tool.description}" if tool.description else spoken(tool.name)
    return Passage(text, TOOL_TOKENS, MATCHED_TOKENS)
