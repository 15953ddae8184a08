"""The logs that a gateway keeps of each call, as plain pairs of a request and its response."""

from typing import Any

from nextmove.conversation.json_values import first, name_in, unpacked
from nextmove.conversation.requests import SESSION_KEYS, request_in, unwrap
from nextmove.conversation.transcripts import Transcript

_STORED_APART = "calls skipped because Bedrock stored their bodies apart, in S3, or logged none"
_NO_MESSAGES = "calls skipped because LiteLLM logged no messages. Turn on `store_prompts_in_spend_logs`."
_HIDDEN = "redacted-by-litellm"


def calls_logged(record: dict[str, Any]) -> list[Transcript] | None:
    """None unless the record is a gateway's. One that is no chat, such as an embedding, gives no transcript."""
    if record.get("schemaType") == "ModelInvocationLog":
        return _bedrock(record)
    if "call_type" in record and "messages" in record and not record.keys().isdisjoint({"startTime", "response"}):
        return _litellm(record)
    return None


def _bedrock(record: dict[str, Any]) -> list[Transcript]:
    request, output = first(record.get("input"), "inputBodyJson"), record.get("output")
    if record.get("errorCode"):
        return []
    if request is None or first(output, "outputBodyS3Path"):
        return [Transcript(skipped=_STORED_APART)]
    pair = {"request": request, "response": first(output, "outputBodyJson"), "metadata": record.get("requestMetadata")}
    return _pair(pair | {key: record.get(key) for key in ("modelId", "timestamp")} | {"id": record.get("requestId")})


def _litellm(record: dict[str, Any]) -> list[Transcript]:
    """`trace_id` is new for each request unless the client sets it, and `session_id` may be a copy of it."""
    if "embedding" in str(record["call_type"]):
        return []
    sent, messages = unpacked(record.get("proxy_server_request")), unpacked(record["messages"])
    request = (unpacked(record.get("model_parameters")) or {}) | {"input": messages}
    request = request_in(sent) or (request if messages else None)
    if request is None or _HIDDEN in str(messages[:1] if isinstance(messages, list) else messages):
        return [Transcript(skipped=_NO_MESSAGES)]
    kept = {key: value for key, value in record.items() if key in ("id", "model", "startTime", "endTime", "reward")}
    counts = {key: record.get(key) for key in ("prompt_tokens", "completion_tokens")}
    own = unpacked(first(unpacked(record.get("metadata")), "requester_metadata")) or record.get("metadata")
    pair = kept | {"request": request, "response": unpacked(record.get("response")) or None, "usage": counts}
    pair |= {"metadata": {key: first(own, key) for key in (*SESSION_KEYS, "task_id", "reward") if key != "trace_id"}}
    is_copy = "spend" in record or record.get("session_id") == record.get("trace_id")
    transcripts = _pair(pair | ({} if is_copy else {"session_id": record.get("session_id")}))
    for transcript in transcripts:
        transcript.aliases += [name_in(record, key) for key in ("trace_id", "session_id", "request_id")]
    return transcripts


def _pair(pair: dict[str, Any]) -> list[Transcript]:
    if (transcript := unwrap(pair)) is None:
        return []
    transcript.is_call = True
    return [transcript]
