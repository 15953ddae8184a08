"""One request of a wrapped client: the gate's answer to it, or else the LLM's, which is recorded."""

import time
from contextlib import suppress

import orjson

from nextmove.conversation.apis import APIS, sse
from nextmove.conversation.apis.api import MISSHAPEN, Json
from nextmove.gate.gate import Gate, decider_of, watch_of
from nextmove.gate.insertion import Request
from nextmove.gate.objects import hinted
from nextmove.gate.results import Call, Result, escalated


class Interception:
    def __init__(self, gate: Gate, request: Request, allow_writes: bool) -> None:
        self._gate, self.request = gate, request
        self._result = None if request.obstacle else self._decide(allow_writes)
        self.call = self._result if isinstance(self._result, Call) else None
        self._unread, self._events = bytearray(), list[Json]()

    @property
    def is_watched(self) -> bool:
        """Whether a log or an audit waits for this step."""
        return self._result is not None and watch_of(self._gate) is not None

    def answer(self) -> tuple[str, bytes]:
        """The gate's call as a response's content type and body."""
        assert self.call
        api, body, reply = self.request.api, self.request.body, self.request.reply(self.call)
        self._record(reply)
        if body.get("stream"):
            return "text/event-stream", api.framed(api.events(body, reply))
        return "application/json", orjson.dumps(reply)

    def received(self, chunk: bytes) -> None:
        """The LLM's response, piece by piece. A client may stop reading at its last event, so that one records it."""
        self._unread += chunk
        with suppress(*MISSHAPEN):  # it is not whole yet, or the client will say what is wrong with it
            if not self.request.body.get("stream"):
                self._record(orjson.loads(self._unread))
                return
            end = sse.whole_events(bytes(self._unread))
            events, self._unread = [*sse.read_events(bytes(self._unread[:end]))], self._unread[end:]
            self._events += events
            if any(map(self.request.api.ends, events)) and (reply := self.request.api.assembled(self._events)):
                self._record(reply)

    def _decide(self, allow_writes: bool) -> Result:
        """The request is never narrowed, so whatever is no call to insert is an `Escalate`, and is logged as one."""
        decider, watch, began = decider_of(self._gate), watch_of(self._gate), time.perf_counter()
        tools = {tool.name: hinted(tool, decider.tools) for tool in self.request.tools}
        result = decider.decide(self.request.state, tools.values())
        if not isinstance(result, Call):
            refusal = result.reason
        elif not (refusal := self.request.refusal(result)) and not (allow_writes or tools[result.tool].read_only):
            refusal = "writes are left to the LLM"
        if refusal or not isinstance(result, Call):
            result = escalated(result, refusal)
        return (
            watch.decided(result, self.request.state, tools.values(), time.perf_counter() - began) if watch else result
        )

    def _record(self, reply: Json) -> None:
        if self._result and self.is_watched and (turn := self.request.api.turn(reply)).message and not turn.cut:
            result, self._result = self._result, None
            self._gate.record(result, turn.message)


def intercepted(gate: Gate, url: str, content: bytes, allow_writes: bool) -> Interception | None:
    """None for another route, or a body that is no JSON object."""
    if (api := next((api for api in APIS if url.endswith(api.path)), None)) is None:
        return None
    try:
        body = orjson.loads(content)
    except orjson.JSONDecodeError:
        return None
    return Interception(gate, Request(api, body, url), allow_writes) if isinstance(body, dict) else None
