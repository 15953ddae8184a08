"""One request of a wrapped client: the gate's answer to it, or else the LLM's, which is recorded."""

import time
from contextlib import suppress
from dataclasses import replace

from nextmove.conversation.apis import APIS, RESPONSES, sse
from nextmove.conversation.apis.api import MISSHAPEN, Json, encoded
from nextmove.conversation.apis.stored import StoredResponses
from nextmove.conversation.json_values import parse_json
from nextmove.data.catalogs import Given
from nextmove.gate.gate import Gate, decider_of, watch_of
from nextmove.gate.inserter import Respelled
from nextmove.gate.insertion import Request
from nextmove.gate.results import Call, Result, escalated
from nextmove.gate.turns import read_turn


class Interception:
    """`answer` is the gate's call as a response's content type and body, or None if the request must go on."""

    def __init__(self, gate: Gate, request: Request, allow_writes: bool, stored: StoredResponses) -> None:
        whole = None
        if request.api is RESPONSES:
            with suppress(*MISSHAPEN):  # the provider will say what is wrong with it
                whole = stored.spelled_out("", request.body)
        self.request = request = replace(request, body=whole) if whole else request
        changed = request.repaired or whole
        self.rewritten = encoded(changed) if changed else None  # to send in the body's place
        self._watch, self._stored = watch_of(gate), stored
        self.answer: tuple[str, bytes] | None = None
        self._result: Result | None = None
        self._unread, self._events = bytearray(), list[Json]()
        if not request.obstacle:
            self._respelled = Respelled(request, decider_of(gate).tools, Given())
            self._result = self._decide(gate, allow_writes)
        if isinstance(self._result, Call):
            with suppress(*MISSHAPEN):  # raised by a setting of the wrong type, which is the LLM's to refuse
                self.answer = self._inserted(self._respelled.as_sent(self._result))

    @property
    def is_watched(self) -> bool:
        """Whether a log or an audit waits for this step."""
        return self._result is not None and self._watch is not None

    def received(self, chunk: bytes) -> None:
        """The LLM's response, piece by piece. A client may stop reading at its last event, so that one records it."""
        self._unread += chunk
        with suppress(*MISSHAPEN):  # it is not whole yet, or the client will say what is wrong with it
            if not self.request.body.get("stream"):
                self._record(parse_json(bytes(self._unread)))
                return
            end = sse.whole_events(bytes(self._unread))
            events, self._unread = [*sse.read_events(bytes(self._unread[:end]))], self._unread[end:]
            self._events += events
            if any(map(self.request.api.ends, events)) and (reply := self.request.api.assembled(self._events)):
                self._record(reply)

    def _decide(self, gate: Gate, allow_writes: bool) -> Result:
        """The request is never narrowed, so whatever is no call to insert is an `Escalate`, and is logged as one."""
        state, tools, began = self._respelled.state, self._respelled.tools, time.perf_counter()
        result = decider_of(gate).decide(state, tools)
        if not isinstance(result, Call):
            result = escalated(result, result.reason)
        elif refusal := self._respelled.refusal(result, allow_writes):
            result = escalated(result, refusal)
        return self._watch.decided(result, state, tools, time.perf_counter() - began) if self._watch else result

    def _inserted(self, call: Call) -> tuple[str, bytes]:
        api, body, reply = self.request.api, self.request.body, self.request.reply(call)
        answer = api.content(body, reply)
        if api is RESPONSES:
            self._stored.keep("", body, reply)
        self._record(reply, by="gate")
        return answer

    def _record(self, reply: Json, by: str = "strong") -> None:
        if self._result and self._watch and (turn := self.request.api.turn(reply)).message and not turn.cut:
            result, self._result = self._result, None
            taken = tuple(it._replace(event=self._respelled.as_known(it.event)) for it in read_turn(turn.message))
            self._watch.recorded(result, taken, by, whole=by == "strong")


def intercepted(
    gate: Gate, url: str, content: bytes, allow_writes: bool, stored: StoredResponses
) -> Interception | None:
    """None for another route, or a body that is no JSON object."""
    if (api := next((api for api in APIS if url.endswith(api.path)), None)) is None:
        return None
    try:
        body = parse_json(content)
    except ValueError:
        return None
    return Interception(gate, Request(api, body, url), allow_writes, stored) if isinstance(body, dict) else None
