"""The test sets of an agent's next action."""

from pathlib import Path
from typing import Any

from nextmove.bench.paper import bfcl
from nextmove.bench.paper.backends import options_among
from nextmove.bench.transfer.cases import CALL, Case, kind_of_action, next_action
from nextmove.bench.transfer.files import read_each
from nextmove.conversation.events import REPLY
from nextmove.conversation.json_values import parse_json
from nextmove.conversation.states import chat_state
from nextmove.conversation.tools import parse_tools
from nextmove.data.logs import iter_episodes

ASK, CANNOT = "ask_user", "cannot_answer"
WHEN2CALL = Path("tool-choice", "when2call", "test_llm_judge.jsonl.gz")
FUNCTIONCHAT = Path("tool-choice", "functionchat-ko", "calldecision.jsonl.gz")

_REPLYING = options_among()
_NOT_CALLING = {
    ASK: "Ask the user for information that is missing.",
    CANNOT: "Tell the user that none of the tools can do this.",
}


def bfcl_which(data: Path, live: bool) -> list[Case]:
    return [next_action(case.messages, case.tools, {}, case.answer) for case in _bfcl(data, "which", live)]


def bfcl_whether(data: Path, live: bool) -> list[Case]:
    """`irrelevance` offers one tool and `live_irrelevance` one or several. The cases that need a call do likewise."""
    purposes = {"call": CALL, "refrain": REPLY} | ({"which": CALL} if live else {})
    return [
        kind_of_action(case.messages, case.tools, _REPLYING, answer)
        for purpose, answer in purposes.items()
        for case in _bfcl(data, purpose, live)
    ]


def _bfcl(data: Path, purpose: str, live: bool) -> list[bfcl.Case]:
    return [case for case in bfcl.read_cases(data, purpose) if case.id.startswith("live_") == live]


def when2call(data: Path) -> list[Case]:
    def read(record: Any) -> Case:
        answer = {"tool_call": CALL, "request_for_info": ASK, "cannot_answer": CANNOT}[record["correct_answer"]]
        tools = parse_tools([*map(parse_json, record["tools"])])
        return kind_of_action([{"role": "user", "content": record["question"]}], tools, _NOT_CALLING, answer)

    return read_each(data / WHEN2CALL, read)


def functionchat(data: Path) -> list[Case]:
    def read(record: Any) -> Case:
        answer = {"call": CALL, "slot": ASK, "relevance": CANNOT}[record["type_of_output"]]
        return kind_of_action(record["input_messages"], parse_tools(record["input_tools"]), _NOT_CALLING, answer)

    return read_each(data / FUNCTIONCHAT, read)


def log_files(name: str) -> list[Path]:
    return [Path("trajectories", name, file) for file in ("test.jsonl.gz", "tools.json")]


def logged(name: str, data: Path) -> list[Case]:
    """Every decision of the successful episodes."""
    log, tools = (data / file for file in log_files(name))
    return [
        next_action(chat_state(episode.events[:position])["messages"], episode.tools, _REPLYING, action)
        for episode in iter_episodes([log], tools)
        if episode.successful
        for position, action, _ in episode.decisions()
    ]
