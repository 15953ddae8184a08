"""Mends the calls of a trace whose spans do not show all that went before.

Some hold only their own new messages, and some give the history without its calls, or in another grouping. The
answer of the span before, and the spans of the tools that then ran, are the better record.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from nextmove.conversation import openai_chat
from nextmove.conversation.contents import content_text
from nextmove.conversation.dialects.chat import RECEIPT, Message, parts_of
from nextmove.data.assembly.segments import Arrival, Segment, result_messages
from nextmove.data.assembly.tool_spans import ToolRun


def stitched(arrivals: Iterable[Arrival]) -> list[Arrival]:
    mended: dict[int, Arrival] = {}
    latest: dict[object, tuple[int, Arrival]] = {}  # for each agent: its last call's place, and that call as logged
    for place, arrival in enumerate(arrivals):
        about, mended[place] = arrival.segment.about, arrival
        if not about.is_call:
            continue
        lane = (about.agent, about.within)
        if lane in latest:
            before, logged = latest[lane]
            earlier = mended[before]
            if (new := _new_messages(logged, arrival)) is not None and _is_lossy(earlier, arrival, new):
                mended[place] = _gone_on(earlier, arrival, new)
                if mended[place].asked == earlier.asked:  # the two are one turn
                    del mended[before]
        latest[lane] = place, arrival
    return [*mended.values()]


def _new_messages(earlier: Arrival, later: Arrival) -> list[Message] | None:
    """What the later history has beyond the earlier. None if it does not go on from it."""
    old, new = _history(earlier), _history(later)
    if [*map(_gist, new[: len(old)])] == [*map(_gist, old)] and any(each["role"] == "user" for each in new):
        return new[len(old) :]
    about = later.segment.about
    is_alone = about.is_piece or not (about.previous or any(each["role"] == "user" for each in new))
    return new if is_alone else None


def _is_lossy(earlier: Arrival, later: Arrival, new: list[Message]) -> bool:
    """Whether the later call follows the earlier one's answer, though its history does not show it as it was."""
    old, segment = earlier.segment, later.segment
    answer = earlier.messages[earlier.asked :]
    if not answer or not old.keys or old.keys[-1] in segment.keys[: segment.asked]:
        return False
    if segment.about.is_piece or not _history(later):
        return True
    if not (calls := _calls(answer)):
        echo = next((each for each in new if each["role"] == "assistant"), None)
        return echo is not None and not _calls([echo]) and _gist(echo)[1].startswith(_gist(answer[-1])[1])
    has_run = bool(old.about.results) or any(each["role"] in ("tool", "function") for each in new)
    return has_run and _names(_calls(new)) in (Counter(), _names(calls))


def _gone_on(earlier: Arrival, later: Arrival, new: list[Message]) -> Arrival:
    old, answer = earlier.segment, later.messages[later.asked :]
    between = _between(_calls(old.tail), old.about.results, new)
    history = earlier.messages + between
    if answer and not between and history[-1]["role"] == answer[0]["role"] == "assistant":
        history, answer = earlier.messages[: earlier.asked], [_one_turn([*history[earlier.asked :], *answer])]
    elif not answer and not between:  # a call that failed
        history, answer = earlier.messages[: earlier.asked], earlier.messages[earlier.asked :]
    logged = later.segment
    segment = Segment(replace(logged.about, previous=old.about.previous), logged.origin, logged.size, logged.tools)
    segment.read(history + answer, len(history))
    segment.skipped = logged.skipped - Counter({openai_chat.UNMATCHED: logged.skipped[openai_chat.UNMATCHED]})
    return Arrival(segment, history + answer, len(history))


def _between(calls: list[Message], ran: Sequence[ToolRun], new: list[Message]) -> list[Message]:
    """The results of the calls, and what the user has said since."""
    said = [each for each in new if each["role"] == "user"]
    results = [each for each in new if each["role"] not in ("user", "assistant")]
    named = len(results) == len(calls) and all(each.get("tool_call_id") for each in results)
    if calls and not named and len(ran) >= min(len(calls), len(results) + 1):
        results = result_messages(calls, ran)
        shown = [text for each in results if (text := _gist(each)[1])]  # a history may give a result as the user's
        said = [each for each in said if not any(text in _gist(each)[1] for text in shown)]
    return results + said


def _one_turn(messages: list[Message]) -> Message:
    """Its first part has the count of the prompt."""
    content = [part for each in messages for part in parts_of(each.get("content"))]
    turn = {"role": "assistant", "content": content, "tool_calls": _calls(messages)}
    return turn | {RECEIPT: messages[0].get(RECEIPT)}


def _history(arrival: Arrival) -> list[Message]:
    return [each for each in arrival.messages[: arrival.asked] if each["role"] not in ("system", "developer")]


def _gist(message: Message) -> tuple[str, str]:
    return message["role"], content_text(message.get("content"), Counter(), is_result=True).strip()


def _calls(messages: list[Message]) -> list[Message]:
    return [call for each in messages if isinstance(calls := each.get("tool_calls"), list) for call in calls]


def _names(calls: list[Message]) -> Counter[str]:
    return Counter(openai_chat.logged_call(call).tool for call in calls)
