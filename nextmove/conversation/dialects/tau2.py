"""tau2-bench's result files, in which the simulated user has tools too."""

from collections.abc import Iterator
from typing import Any

from nextmove.conversation.dialects.chat import Chat, Dialect, Message, add_calls
from nextmove.conversation.json_values import first, name_in
from nextmove.conversation.transcripts import Transcript

_STOPS = ("###STOP###", "###TRANSFER###", "###OUT-OF-SCOPE###")


def _speaks(message: Message) -> bool:
    calls = message.get("tool_calls")
    by_requestor = isinstance(calls, list) and any(first(call, "requestor") for call in calls)
    marked = by_requestor or not message.keys().isdisjoint({"turn_idx", "requestor", "tool_messages"})
    return marked and "role" in message


def _translate(message: Message, chat: Chat) -> None:
    """The agent never sees the user's calls or their results, nor the message that ends the simulation."""
    role, text = message["role"], message.get("content")
    if role == "tool":
        for result in message.get("tool_messages") or [message]:
            if result.get("requestor") != "user":
                chat.result(first(result, "id", "tool_call_id"), result.get("content"), failed=result.get("error"))
    elif role != "user" or not (message.get("tool_calls") or any(stop in (text or "") for stop in _STOPS)):
        chat.begin(role)
        chat.content(text)
        add_calls(message.get("tool_calls"), chat)


def _unwrap(record: dict[str, Any]) -> Iterator[Transcript] | None:
    if isinstance(record.get("simulations"), list):
        return _runs(record["simulations"], first(record.get("info"), "environment_info") or {})
    return _runs([record], {}) if "reward_info" in record and "termination_reason" in record else None


def _runs(simulations: list[Any], environment: dict[str, Any]) -> Iterator[Transcript]:
    """The tasks are left unread: they hold the reference actions."""
    tools = [
        {"name": name, "description": tool.get("doc"), "parameters": tool.get("params")}
        for name, tool in (environment.get("tool_defs") or {}).items()
    ]
    domain = name_in(environment, "domain_name")  # each numbers its tasks from 0
    for run in simulations:
        if run.get("ticks") and not run.get("messages"):
            raise ValueError("it is a voice simulation, of ticks in place of messages")
        reward = first(run.get("reward_info"), "reward")
        yield Transcript(
            run.get("messages") or [],
            system=run.get("policy") or environment.get("policy"),
            tools=tools,
            reward=reward,
            id=name_in(run, "id"),
            task="/".join(filter(None, (domain, task))) if (task := name_in(run, "task_id")) else "",
            format=DIALECT.title,
            is_whole=True,
            failed=run.get("termination_reason") not in (None, "user_stop", "agent_stop"),
        )


DIALECT = Dialect("tau2", "tau2-bench", _speaks, _translate, _unwrap)
