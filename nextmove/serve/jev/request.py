"""A request in Jev's form, checked against its schema and its limits."""

from typing import Any, NamedTuple

import numpy as np
import orjson

from nextmove.errors import QuestionError
from nextmove.model.questions import LONG_CONTEXT_HEADER, Question, check_state, parse_questions
from nextmove.serve.refusals import Refusal

MAX_TOKENS, MAX_TOKENS_WITH_ONE_QUESTION, MAX_TOKENS_LONG = 65_536, 32_768, 262_144
MAX_QUESTIONS, MAX_OPTIONS_IN_ALL = 1024, 16_384

_MOST_BYTES_A_TOKEN = 10
_SPACE, _LETTER, _MARK, _WIDE = range(4)


def _kind_of_byte(byte: int) -> int:
    if byte >= 0xE0:  # starts a character of three or four bytes, as in Chinese, where each is about a token
        return _WIDE
    return _SPACE if byte == 32 else _LETTER if byte >= 0x80 or chr(byte).isalnum() else _MARK


_KINDS = bytes(map(_kind_of_byte, range(256)))


class Ask(NamedTuple):
    state: Any
    questions: dict[str, Question]
    tokens: int
    fill: bool  # the caller is a `Gate`, and wants what it needs to decide by itself


def read_request(body: Any, long_context: bool, fill: bool) -> Ask:
    if not isinstance(body, dict):
        raise QuestionError((), "should be an object")
    for name in ("model", "state", "questions"):
        if name not in body:
            raise QuestionError((name,), "is required", "missing")
    if not isinstance(body["model"], str):
        raise QuestionError(("model",), "should be a string")
    check_state(body["state"])

    listed = list(body["questions"].values()) if isinstance(body["questions"], dict) else []
    if body.get("assets") or any(isinstance(each, dict) and each.get("type") == "box" for each in listed):
        raise Refusal(400, "Images and `box` questions are not supported: nextmove reads text.")
    if len(listed) > MAX_QUESTIONS:
        raise Refusal(400, f"A request may have at most {MAX_QUESTIONS} questions. Split it.")
    tokens = _count_within_limits(body["state"], listed, long_context)
    questions = parse_questions(body["questions"])
    if sum(len(question.options) for question in questions.values()) > MAX_OPTIONS_IN_ALL:
        raise Refusal(400, f"A request may have at most {MAX_OPTIONS_IN_ALL} options and levels in all. Split it.")
    return Ask(body["state"], questions, tokens, fill)


def count_tokens(content: Any) -> int:
    """An estimate, as Jev's tokenizer is not public and ours would cost more than the answer.

    A run of letters and digits is one token, and so is a run of punctuation.
    """
    text = content.encode() if isinstance(content, str) else orjson.dumps(content)
    if (least := len(text) // _MOST_BYTES_A_TOKEN) > MAX_TOKENS_LONG:
        return least
    kinds = np.frombuffer((b" " + text).translate(_KINDS), np.uint8)
    starts = (kinds[1:] != kinds[:-1]) & (kinds[1:] != _SPACE) & (kinds[:-1] != _WIDE)
    return max(least, int(np.count_nonzero(starts)))


def _count_within_limits(state: Any, questions: list[Any], long_context: bool) -> int:
    in_all, with_one = (MAX_TOKENS_LONG,) * 2 if long_context else (MAX_TOKENS, MAX_TOKENS_WITH_ONE_QUESTION)
    total = in_state = count_tokens(state)
    for tokens in map(count_tokens, questions):
        total += tokens
        if total > in_all or in_state + tokens > with_one:
            remedy = "Shorten it." if long_context else f"Shorten it, or send `{LONG_CONTEXT_HEADER}: true`."
            limits = f"{with_one} tokens for the state with any one question, and {in_all} with all"
            raise Refusal(400, f"The request is over the limit of {limits}. {remedy}", "max_tokens_exceeded")
    return total
