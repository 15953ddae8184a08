"""OpenAI's `POST /v1/decisions`, translated to and from Jev's form."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from nextmove.conversation.contents import as_text
from nextmove.conversation.dialects.openai_responses import chat_messages
from nextmove.model.questions import MAX_LEVELS, MAX_OPTIONS, Answer
from nextmove.serve.jev.request import MAX_TOKENS_LONG, count_tokens
from nextmove.serve.refusals import Refusal

MAX_QUESTIONS = 400

_ROLES = ("user", "assistant", "system", "developer")
_ARGUMENTS = {"function_call": "arguments", "custom_tool_call": "input"}
_OUTPUTS = ("function_call_output", "custom_tool_call_output")
_PARTS = {"input_text": "text", "output_text": "text", "refusal": "refusal", "input_json": "data"}
_CODES = {"authentication_error": "invalid_api_key", "max_tokens_exceeded": "context_length_exceeded"}


class _BadField(Refusal):
    def __init__(self, param: str, problem: str) -> None:
        super().__init__(400, f"`{param}` {problem}.")
        self.param = param


class _Object(NamedTuple):
    """An object of the request that knows its own path, so that every refusal can name the field."""

    fields: dict[str, Any]
    prefix: str = ""

    def fault(self, key: str, problem: str) -> _BadField:
        return _BadField(self.prefix + key, problem)

    def string(self, key: str, default: str | None = None) -> str:
        value = default if self.fields.get(key) is None else self.fields[key]
        if not isinstance(value, str):
            raise self.fault(key, "should be a string")
        return value

    def one_of(self, key: str, *allowed: str, default: str | None = None) -> str:
        if (value := self.string(key, default)) not in allowed:
            raise self.fault(key, f"should be one of {', '.join(allowed)}")
        return value

    def objects(self, key: str, sizes: tuple[int, int] | None = None) -> Iterator["_Object"]:
        """Without `sizes`, the array is the alternative to a string and may have any length."""
        items = self.fields.get(key)
        if not isinstance(items, list) or (sizes and not sizes[0] <= len(items) <= sizes[1]):
            expected = f"an array of {sizes[0]} to {sizes[1]} objects" if sizes else "a string or an array"
            raise self.fault(key, f"should be {expected}")
        for index, item in enumerate(items):
            if not isinstance(item, dict):
                raise self.fault(f"{key}[{index}]", "should be an object")
            yield _Object(item, f"{self.prefix}{key}[{index}].")

    def text(self, key: str) -> str:
        value = self.fields.get(key)
        return value if isinstance(value, str) else "\n".join(map(_part, self.objects(key)))


def to_jev(body: Any) -> dict[str, Any]:
    """Questions are keyed by position, since their names may be missing or repeated."""
    if not isinstance(body, dict):
        raise Refusal(400, "The body should be an object.")
    if count_tokens(body) > MAX_TOKENS_LONG:  # translating the largest bodies would hold up every other request
        message = f"The request is over the highest limit, {MAX_TOKENS_LONG} tokens. Shorten it, and send no images."
        raise Refusal(400, message, "max_tokens_exceeded")
    request = _Object(body)
    model = request.string("model")
    questions = map(_question, request.objects("questions", (1, MAX_QUESTIONS)))
    by_position = {str(position): question for position, question in enumerate(questions)}
    state = body["input"] if isinstance(body.get("input"), str) else {"messages": chat_messages(_items(request))}
    return {"model": model, "state": state, "questions": by_position}


def from_jev(response: dict[str, Any], body: dict[str, Any]) -> dict[str, Any]:
    """`body` is one that `to_jev` accepted."""
    usage = response["usage"]
    details = {
        "total_tokens": usage["input_tokens"] + usage["output_tokens"],
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    answers = [_answer(response["answers"][str(position)], each) for position, each in enumerate(body["questions"])]
    return response | {"answers": answers, "usage": usage | details}


def error_body(refusal: Refusal) -> dict[str, Any]:
    kind = "invalid_request_error" if refusal.status < 500 else "server_error"
    param = refusal.param if isinstance(refusal, _BadField) else None
    code = _CODES.get(refusal.kind, refusal.kind)
    return {"error": {"message": refusal.message, "type": kind, "param": param, "code": code}}


def _items(request: _Object) -> Iterator[dict[str, Any]]:
    """Responses items, checked as OpenAI checks them, and with their parts as text."""
    call_ids: set[str] = set()
    for item in request.objects("input"):
        kind = item.one_of("type", "message", *_ARGUMENTS, *_OUTPUTS, default="message")
        if kind == "message":
            role, phase = item.one_of("role", *_ROLES), item.fields.get("phase")
            yield {"type": kind, "role": role, "content": item.text("content"), "phase": phase}
        elif kind in _OUTPUTS:
            if (call_id := item.string("call_id")) not in call_ids:
                raise item.fault("call_id", "matches no earlier call")
            yield {"type": kind, "call_id": call_id, "output": item.text("output")}
        else:
            call_ids.add(call_id := item.string("call_id"))
            if not (name := item.string("name")):
                raise item.fault("name", "should not be empty")
            yield {"type": kind, "call_id": call_id, "name": name, "arguments": item.string(_ARGUMENTS[kind])}


def _part(part: _Object) -> str:
    if part.fields.get("type") == "input_image":
        raise part.fault("type", "is input_image, and images are not supported: nextmove reads text")
    if (key := _PARTS[part.one_of("type", *_PARTS)]) != "data":
        return part.string(key)
    if not isinstance(part.fields.get(key), dict | list):
        raise part.fault(key, "should be an object or an array")
    return as_text(part.fields[key])


def _question(question: _Object) -> dict[str, Any]:
    kind = question.one_of("type", "predicate", "choice", "score")
    question.string("name", "")  # only checked here: `from_jev` echoes it
    instructions = question.text("instructions")
    if kind == "choice":
        return {"type": kind, "instructions": instructions, "criteria": _options(question)}
    if kind == "score":
        levels = [_level(level) for level in question.objects("levels", (1, MAX_LEVELS))]
        return {"type": kind, "instructions": instructions, "criteria": levels}
    if not instructions:
        raise question.fault("instructions", "should not be empty in a predicate")
    return {"type": "noul", "instructions": instructions}


def _options(question: _Object) -> dict[str, str]:
    descriptions: dict[str | bool, str] = {}
    for choice in question.objects("choices", (2, MAX_OPTIONS)):
        if not isinstance(value := choice.fields.get("value"), str | bool):
            raise choice.fault("value", "should be a string or a boolean")
        if value in descriptions:
            raise choice.fault("value", "repeats an earlier choice")
        descriptions[value] = choice.string("description", "")
    return dict(zip(_option_names(list(descriptions)), descriptions.values(), strict=True))


def _option_names(values: list[str | bool]) -> Iterator[str]:
    """Jev's options are strings. Spaces, which the model does not read, keep `true` apart from "true"."""
    for value in values:
        name = as_text(value)
        while isinstance(value, bool) and name in values:
            name += " "
        yield name


def _level(level: _Object) -> str:
    return ": ".join(filter(None, (level.string("label"), level.string("description", ""))))


def _answer(answer: Answer, question: dict[str, Any]) -> dict[str, Any]:
    if question["type"] == "predicate":
        result = {"probability": answer["noul"]}
    elif question["type"] == "choice":
        values = [choice["value"] for choice in question["choices"]]
        named = dict(zip(_option_names(values), values, strict=True))
        shares = [{"value": value, "probability": answer["probabilities"][name]} for name, value in named.items()]
        result = {"choice": named[answer["choice"]], "confidence": answer["confidence"], "probabilities": shares}
    else:
        shares = [
            {"value": number, "label": level["label"], "probability": answer["probabilities"][str(number)]}
            for number, level in enumerate(question["levels"])
        ]
        result = {"score": answer["score"], "confidence": answer["confidence"], "probabilities": shares}
    ours = {key: value for key, value in answer.items() if key.startswith("x_")}
    return {"type": question["type"], "name": question.get("name")} | result | ours
