"""The logged agent's loop. It runs whatever call comes back, and does not ask its LLM for a read that it has."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from nextmove.bench.proxy.upstream import LoggedLLM
from nextmove.conversation import openai_chat
from nextmove.conversation.apis import CHAT
from nextmove.conversation.apis.api import Json
from nextmove.conversation.apis.call_ids import is_inserted_turn
from nextmove.conversation.events import Event
from nextmove.conversation.tools import openai_tool
from nextmove.cost import RELATIVE, Usage
from nextmove.data.episodes import Episode
from nextmove.gate.bill import CHARACTERS_A_TOKEN, span_of
from nextmove.gate.saving import wanted

LLM = "logged-agent"


def play(episode: Episode, llm: LoggedLLM, send: Callable[[Json], Json], sizes: Mapping[str, float]) -> Counter[str]:
    """Counts the turns and the bill that reached the LLM, and the calls that were inserted.

    The log has no result for a needless call, so it gets blanks of that tool's usual size in tokens, from `sizes`.
    """
    events, reads = episode.events, {tool.name for tool in episode.tools if tool.read_only}
    body: Json = {"model": LLM, "tools": [*map(openai_tool, episode.tools)], "messages": []}
    counts, made, reached = Counter[str](), set[int](), 0
    llm.forget()
    for turn in episode.turns():
        for at in range(reached, turn.position):
            body["messages"] += [] if at in made else _messages(events, [at])
        span = span_of(turn, events)
        own, reached = span[: max(len(turn.calls), 1)], span.stop
        while not made.issuperset(own):
            llm.next_message, *results = _messages(events, [at for at in span if at not in made])
            message, usage, *_ = CHAT.turn(send(body))
            if not (message and is_inserted_turn(message)):
                counts.update(turns=1, bill=round(RELATIVE.cost(usage or Usage()) * 1e7))
                body["messages"] += [llm.next_message, *results]
                break
            call = openai_chat.events([message])[0]
            places = (at for at in wanted(episode, turn, reads) if at not in made)
            if (place := next((at for at in places if events[at][2:] == call[2:]), None)) is None:
                result = " " * round(sizes.get(call.tool, sizes[""]) * CHARACTERS_A_TOKEN)
                counts["needless" if call.tool in reads else "wrong_writes"] += 1
            else:
                result = events[place].text
                made.add(place)
            counts["calls"] += 1
            body["messages"] += [message, _result(message["tool_calls"][0], result)]
    return counts


def _messages(events: Sequence[Event], positions: Sequence[int]) -> list[Json]:
    """One message, and the results of its calls."""
    calls = {at: events[at] for at in positions if events[at].kind == "call"}
    text = "\n".join(events[at].text for at in positions if at not in calls)
    if not calls:
        kind = events[positions[0]].kind
        return [{"role": "assistant" if kind in ("reply", "aside") else kind, "content": text}]
    written = [
        {"id": f"call_{at}", "type": "function", "function": {"name": call.tool, "arguments": call.arguments}}
        for at, call in calls.items()
    ]
    results = (_result(entry, call.text) for entry, call in zip(written, calls.values(), strict=True))
    return [{"role": "assistant", "content": text or None, "tool_calls": written}, *results]


def _result(call: Json, text: str) -> Json:
    return {"role": "tool", "tool_call_id": call["id"], "content": text}
