"""The records that hold a conversation in any dialect: an episode, a request, or a request with its response."""

from typing import Any

from nextmove.conversation.dialects import speaker
from nextmove.conversation.dialects.chat import Message, parts_of
from nextmove.conversation.json_values import first, name_in, refuse_cut, unpacked
from nextmove.conversation.receipts import NO_RECEIPT, receipt_in
from nextmove.conversation.reprs import message_in
from nextmove.conversation.transcripts import Transcript
from nextmove.errors import NextmoveError

HISTORY_KEYS = ("messages", "traj", "conversations", "input", "contents", "steps", "all_messages")
SYSTEM_KEYS = ("system", "instructions", "system_instruction", "systemInstruction")
TOOL_KEYS = ("tools", "functions")
SESSION_KEYS = ("session_id", "sessionId", "conversation_id", "thread_id", "episode_id", "trace_id", "chat_id")
SETTINGS: tuple[str, ...] = (
    "model",
    "max_tokens",
    "max_output_tokens",
    "temperature",
    "top_p",
    "tool_choice",
    "parallel_tool_calls",
)
SETTINGS += ("modelId", "inferenceConfig", "toolConfig", "additionalModelRequestFields", "guardrailConfig")
SETTINGS += ("additionalModelResponseFieldPaths", "requestMetadata", "performanceConfig", "anthropic_version")
SETTINGS += ("stream", "store", "thinking", "reasoning", "metadata", "schema_version", "agent", "id", *SESSION_KEYS)

_LOGGED_KEYS = (*HISTORY_KEYS, "conversation", "prompt", "trajectory", "history", "items")
_REQUEST_KEYS: tuple[str, ...] = (
    "request",
    "request_body",
    "responses_create_params",
    "body",
    "input",
    "inputs",
    "kwargs",
)
_REQUEST_KEYS += ("values", "state", "channel_values", "params", "modelInput")
_RESPONSE_KEYS = (
    "response",
    "response_body",
    "output",
    "outputs",
    "completion",
    "responseMessages",
    "response_messages",
    "modelOutput",
)
_ID_KEYS = ("id", "custom_id", "trajectory_id")
_VERDICT_KEYS = ("success", "successful", "passed", "resolved", "correct", "is_correct", "score")
_MOST_WRAPPERS = 4


def unwrap(record: dict[str, Any]) -> Transcript | None:
    """Nothing else in the record is read, as it may hold the reference actions."""
    if (request := request_in(record)) is None:
        return None
    transcript = asked_in(request)
    response = first(record, *_RESPONSE_KEYS)
    if "choices" in record or record.get("object") == "response":
        response = record
    elif response is None and isinstance(transcript.messages, str) and "steps" in record:
        response = {"steps": record["steps"]}  # beside whole messages, they would only repeat them
    elif response is None and first(record.get("result"), "response", "steps", "choices"):
        response = record["result"]
    elif response is None and "error" in record and request is not record:
        response = {"error": record["error"]}
    is_sure = isinstance(transcript.messages, list) or "messages" in request
    # A text beside a text may be any table, such as one of questions and answers.
    if not (is_sure or first(request, "model", "tools") or isinstance(response, dict) or _holds_messages(response)):
        return None
    holders = [
        record,
        request,
        *(unpacked(each.get(key)) for each in (record, request) for key in ("metadata", "config")),
    ]
    holders = [*filter(None, holders + [first(holder, "configurable") for holder in holders[2:]])]
    transcript.tools = transcript.tools or first(record, *TOOL_KEYS)
    transcript.system = transcript.system or first(record, *SYSTEM_KEYS)
    rewards = (holder.get("reward") for holder in holders if isinstance(holder, dict))
    transcript.reward = next((each for each in rewards if each is not None), None)
    transcript.verdict = next((name for name in _VERDICT_KEYS if isinstance(record.get(name), int | float)), "")
    transcript.task = _named(holders, "task_id")
    transcript.session = transcript.session or _named(holders, *SESSION_KEYS)
    transcript.id = name_in(record, *_ID_KEYS)
    if not transcript.id and transcript.task and "trial" in record:
        transcript.id = f"{transcript.task}-{name_in(record, 'trial')}"
    transcript.aliases = [name_in(record, "run_id")]  # no id, as it may name a whole experiment
    transcript.receipt = receipt_in(record).over(receipt_in(request) if request is not record else NO_RECEIPT)
    transcript.unfinished = record.get("completed") is False
    if response is not None or transcript.previous or transcript.is_held or request is record.get("request"):
        transcript.is_call, transcript.response = True, response
        if transcript.session:  # the record's id is then that of one call
            transcript.id, transcript.aliases = "", [transcript.id, *transcript.aliases]
    return transcript


def _named(holders: list[Any], *keys: str) -> str:
    return next(filter(None, (name_in(holder, *keys) for holder in holders)), "")


def request_in(holder: Any, depth: int = 0) -> dict[str, Any] | None:
    """The object that has the history."""
    if not isinstance(holder, dict) or depth > _MOST_WRAPPERS:
        return None
    if isinstance(holder.get("messages"), list):
        return holder
    for key in _REQUEST_KEYS:
        if key in holder and (found := request_in(unpacked(holder[key]), depth + 1)) is not None:
            return found
    return holder if "messages" in holder or _history(holder) is not None else None


def asked_in(request: dict[str, Any]) -> Transcript:
    conversation = request.get("conversation")
    held = name_in(conversation, "id") or (conversation if isinstance(conversation, str) and "input" in request else "")
    return Transcript(
        _history(request),
        system=first(request, *SYSTEM_KEYS) or first(request.get("config"), "system_instruction"),
        tools=tools_in(request),
        session=held,
        previous=name_in(request, "previous_response_id"),
        is_held=bool(held),
    )


def tools_in(request: Any) -> Any:
    """Bedrock and Gemini's client list them among the settings, and ATIF under its agent."""
    return (
        first(request, *TOOL_KEYS)
        or first(first(request, "toolConfig", "config"), "tools")
        or first(first(request, "agent"), "tool_definitions")
    )


def _history(request: dict[str, Any]) -> Any:
    if request.get("messages") is not None:
        if isinstance(messages := unpacked(request["messages"]), str):
            raise NextmoveError("`messages` is a text, and not a list in JSON. Give the conversation as a list.")
        return (
            [*map(message_in, messages)] if isinstance(messages, list) and str in map(type, messages[:1]) else messages
        )
    lists = (unpacked(request[key]) for key in _LOGGED_KEYS if key in request)
    text = first(request, "input", "prompt", "contents")
    empty = next((request[key] for key in ("traj", "conversations") if request.get(key) == []), None)  # a crashed run
    return next(filter(_holds_messages, lists), text if isinstance(text, str) else empty)


def _holds_messages(value: Any) -> bool:
    return isinstance(value, list) and any(map(is_message, map(unpacked, value)))


def is_message(value: Any) -> bool:
    return isinstance(value, dict) and ("role" in value or speaker(value) is not None)


def request_messages(history: Any) -> Any:
    if isinstance(history, list) and len(history) == 1 and isinstance(history[0], list):
        return history[0]  # LangChain's callbacks get a batch
    if isinstance(history, str):
        refuse_cut(history)
        return [{"role": "user", "content": history}]
    return [history] if is_message(history) else history


def system_messages(prompt: Any, messages: list[Message]) -> list[Message]:
    """The prompt as a message, unless the history starts with one: many logs have it in both places."""
    prompt = first(prompt, "parts", "content") or prompt
    texts = [str(part.get("text") or "") for part in parts_of(prompt)]
    text, opening = "\n".join(filter(None, texts)), messages[0] if messages else None
    if first(opening, "role") == "system" and any(
        part.get("text") == text for part in parts_of(first(opening, "content"))
    ):
        return []
    return [{"role": "system", "content": text}] if text else []
