"""What a turn cost, as providers and tracers log it: its tokens, the LLM's name and the time."""

import math
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple

from nextmove.conversation.json_values import first, unpacked
from nextmove.cost import Usage

_USAGE_KEYS = ("usage_metadata", "usageMetadata", "usage_details", "usageDetails", "usage", "token_usage", "metrics")
_MODEL_KEYS = ("model", "model_name", "modelId", "modelVersion", "provided_model_name")
_START_KEYS = ("timestamp", "startTime", "start_time", "created_at", "created")
_END_KEYS = ("endTime", "end_time")
_SECONDS_KEYS = ("latency_seconds", "generation_time_seconds")
_WRAPPERS = ("message", "kwargs", "data", "response_metadata")
_MARKS = frozenset({*_USAGE_KEYS, *_MODEL_KEYS, *_START_KEYS, *_SECONDS_KEYS, *_WRAPPERS})

# Paths into a usage object, in lower case and with letters and digits alone.
_PROMPTS = ("prompttokens", "prompttokencount", "inputtokens", "inputtokenstotal", "requesttokens", "input", "prompt")
_OUTPUTS = ("completiontokens", "outputtokens", "outputtokenstotal", "responsetokens", "candidatestokencount")
_OUTPUTS_BESIDE = ("thoughtstokencount", "outputreasoningtokens", "outputreasoning")
_READS_WITHIN = (
    *("prompttokensdetailscachedtokens", "inputtokensdetailscachedtokens", "inputtokendetailscacheread"),
    *("inputtokendetailscachereadtokens", "inputtokenscacheread", "cachedinputtokens", "cachereadtokens"),
    *("cachedtokens", "cachedcontenttokencount", "promptcachehittokens", "promptdetailscacheread"),
)
_WRITES_WITHIN = (
    *("prompttokensdetailscachewritetokens", "inputtokensdetailscachewritetokens", "inputtokendetailscachecreation"),
    *("inputtokendetailscachewritetokens", "inputtokenscachewrite", "cachewritetokens", "promptdetailscachewrite"),
)
# Anthropic, Bedrock and Langfuse count these beside the input, and not within it.
_READS_BESIDE = ("cachereadinputtokens", "inputcachedtokens", "inputcacheread")
_WRITES_BESIDE = ("cachecreationinputtokens", "cachewriteinputtokens", "inputcachecreation")
_LONG_WRITES = "cachecreationephemeral1hinputtokens"
_LATEST = 1e11  # seconds since 1970: a larger time is in a smaller unit


class Receipt(NamedTuple):
    usage: Usage | None = None
    model: str = ""
    at: float | None = None  # in seconds since 1970
    seconds: float | None = None  # that the LLM took

    def over(self, other: "Receipt") -> "Receipt":
        """With its gaps filled from the other."""
        return Receipt._make(theirs if own in (None, "") else own for own, theirs in zip(self, other, strict=True))

    def with_providers(self, own: "Receipt") -> "Receipt":
        """A tracer's, with what the response says itself: its count, and its name for the LLM, are the more exact."""
        return Receipt(own.usage, own.model).over(self).over(own)


NO_RECEIPT = Receipt()


def receipt_in(holder: Any, depth: int = 2) -> Receipt:
    """From a message, a response, or a record of one call. A receipt is an extra, so nothing in it is an error."""
    if not isinstance(holder, dict) or _MARKS.isdisjoint(holder):
        return NO_RECEIPT
    usage = next(filter(None, (usage_of(holder[key]) for key in _USAGE_KEYS if key in holder)), None)
    model, at = first(holder, *_MODEL_KEYS), moment_of(first(holder, *_START_KEYS))
    seconds = _count(first(holder, *_SECONDS_KEYS)) or elapsed(at, moment_of(first(holder, *_END_KEYS)))
    receipt = Receipt(usage, model if isinstance(model, str) else "", at, seconds)
    for key in _WRAPPERS if depth else ():
        if key in holder:
            receipt = receipt.over(receipt_in(holder[key], depth - 1))
    return receipt


def receipt_json(receipt: Receipt) -> dict[str, Any]:
    """The keys of a chat message that read back as it."""
    fields: dict[str, Any] = {"model": receipt.model, "timestamp": receipt.at, "latency_seconds": receipt.seconds}
    if usage := receipt.usage:
        counts = {"input_tokens": usage.plain, "output_tokens": usage.output, "cache_read_input_tokens": usage.read}
        counts["cache_creation_input_tokens"] = usage.written + usage.written_long
        fields |= {"usage": counts | {"cache_creation": {"ephemeral_1h_input_tokens": usage.written_long}}}
    return {key: value for key, value in fields.items() if value not in (None, "")}


def usage_of(logged: Any, is_whole_prompt: bool = False) -> Usage | None:
    """Any provider's usage. With `is_whole_prompt`, its input counts the cached tokens whatever their keys."""
    counts = _counts(unpacked(logged))

    def count(*paths: str) -> float:
        return next(filter(None, map(counts.get, paths)), 0)

    prompt, output = count(*_PROMPTS), count(*_OUTPUTS, "output", "completion") + count(*_OUTPUTS_BESIDE)
    read, written = count(*_READS_WITHIN, *_READS_BESIDE), count(*_WRITES_WITHIN, *_WRITES_BESIDE)
    long = min(count(_LONG_WRITES), written)
    if not (prompt or output or read or written):
        return None
    is_within = is_whole_prompt or count("prompttokens", *_READS_WITHIN, *_WRITES_WITHIN)
    if is_within and read + written <= prompt:
        return Usage.of_prompt(prompt, read, written - long, long, output)
    return Usage(prompt, read, written - long, long, output)


def _counts(usage: Any, path: str = "", depth: int = 2) -> dict[str, float]:
    counts: dict[str, float] = {}
    for key, value in usage.items() if isinstance(usage, dict) else ():
        if isinstance(value, dict) and depth:
            counts |= _counts(value, path + _letters(key), depth - 1)
        elif count := _count(value):
            counts[path + _letters(key)] = count
    return counts


@lru_cache(256)
def _letters(key: object) -> str:
    return "".join(filter(str.isalnum, str(key).lower()))


def _count(value: Any) -> float | None:
    """Tracers write some numbers as text."""
    with suppress(ValueError, TypeError, OverflowError):
        if not isinstance(value, bool) and 0 <= (number := float(value)) < math.inf:
            return number
    return None


def moment_of(time: Any) -> float | None:
    """Seconds since 1970, from ISO text or from a number in seconds or any smaller unit. UTC, unless it says."""
    with suppress(ValueError, TypeError, OverflowError):
        seconds = float(time)
        while _LATEST < seconds < math.inf:
            seconds /= 1000
        return seconds if 0 < seconds < math.inf else None
    with suppress(ValueError, TypeError, OverflowError):
        moment = datetime.fromisoformat(time)
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    return None


def elapsed(start: float | None, end: float | None) -> float | None:
    return round(end - start, 6) if start and end and end >= start else None
