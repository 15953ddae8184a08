"""The gate over requests to an LLM, whose tools do not say which of them only read."""

import logging
import os
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from nextmove.conversation.events import REPLY, Event, Tool
from nextmove.conversation.states import State
from nextmove.data.catalogs import Given
from nextmove.data.tool_files import ToolFiles
from nextmove.gate.checks import MOST_IN_A_ROW, must_yield
from nextmove.gate.decider import Backend, Decider, Overrides, open_backend
from nextmove.gate.familiarity import unfamiliar
from nextmove.gate.insertion import Request
from nextmove.gate.local import NEW_TOOLS, Local
from nextmove.gate.policy import UNSURE, ranked
from nextmove.gate.results import Call, Escalate, Narrow, Result, escalated
from nextmove.gate.schemas import fits
from nextmove.model.encoder.encoder import Encoder
from nextmove.model.engine import Model
from nextmove.model.folder import READER
from nextmove.model.reader.recent import Recent

logger = logging.getLogger("nextmove")

_MCP_PREFIX = re.compile(r"\Amcp__.+?__")
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")  # MCP allows more than OpenAI and Anthropic do


class Inserter:
    """What `tools` says of a tool stands, and the model's own hints serve for the rest. Threads may share it."""

    def __init__(
        self,
        model: Model | os.PathLike[str],
        tools: ToolFiles = None,
        allow_writes: bool = False,
        tau: float | None = None,
    ) -> None:
        self._given, backend = Given(tools), open_backend(model)
        self._known, gate = backend.known, backend.gate
        self._writes = allow_writes and gate.get("write_risk") is not None
        if isinstance(backend, Local) and not self._writes:
            backend = Local(backend.engine.for_reads())
        self._decider = Decider(backend, overrides=Overrides(tau))
        if allow_writes and not self._writes:
            logger.warning("The model was not given a --write-risk, so it makes no writes.")
        self._is_idle = self._decider.policy(gate, {}).idle
        self._has_tau, self._encoder = tau is not None, _readers_encoder(backend)
        fits(Tool(REPLY), {})  # so that the first request waits neither for the validator to be imported
        if self._known:  # nor for the tools to be encoded
            self._decider.decide(State((Event("user", "Hello."),)), self._known.values())

    def objection(self, tools: Sequence[Tool]) -> str:
        """Why no request with these tools can get a call, or nothing."""
        return self._objection(_as_known(tools, self._known, self._given))

    def decide(self, request: Request) -> Result:
        """For a request with no obstacle. A `Call` is in the request's own spelling, and may be inserted."""
        respelled = Respelled(request, self._known, self._given)
        if objection := self._objection(respelled.tools):  # so the request does not wait for the model
            return Escalate(reason=objection)
        if must_yield(respelled.state.events):
            return Escalate(reason=f"{MOST_IN_A_ROW} calls in a row are the limit")
        result = self._decider.decide(respelled.state, respelled.tools)
        if isinstance(result, Narrow) or result.reason == UNSURE:
            return escalated(result, self._why_no_call(result, respelled.tools))
        if not isinstance(result, Call):
            return result
        refusal = respelled.refusal(result, self._writes)
        return Escalate(reason=refusal, confidence=result.confidence) if refusal else respelled.as_sent(result)

    def read_ahead(self, reply: str) -> None:
        """Encode the LLM's reply while the user reads it, so that the next request waits only for their own words."""
        if self._encoder:
            self._encoder.encode(Recent().advanced([Event("reply", reply), Event("user", "")]).asked.passages())

    def _objection(self, tools: Sequence[Tool]) -> str:
        if self._is_idle:
            return "the model has no thresholds"
        if not (allowed := [tool for tool in tools if tool.read_only or self._writes]):
            return "no tool of the request is known to be a read"
        if self._has_tau or not self._known:
            return ""
        if sum(tool.name not in self._known for tool in tools) > NEW_TOOLS * len(tools):
            return "over a quarter of the tools are new since training"
        is_open = any(not unfamiliar([tool], self._known) for tool in allowed)
        return "" if is_open else "every read is new or changed since training"

    def _why_no_call(self, result: Result, tools: Sequence[Tool]) -> str:
        """The policy's own words are about shortlists, and would call a model unsure that is sure of a reply."""
        likeliest = ranked(result.probabilities)[0]
        if (tool := next((each for each in tools if each.name == likeliest), None)) is None:
            return "a reply is likeliest"
        if not (tool.read_only or self._writes):
            return f"{tool.name} is likeliest, and is not marked as a read"
        if not self._has_tau and (strange := unfamiliar([tool], self._known)):
            return f"{tool.name} is {strange[tool.name]} since training"
        return f"{tool.name} is likeliest, but the gate is not sure enough of the call"


class Respelled:
    """A request with its tools under the names that a model or a gate knows, and with their hints."""

    def __init__(self, request: Request, known: Mapping[str, Tool], given: Given) -> None:
        self._request, self.tools = request, _as_known(request.tools, known, given)
        self._own = {sent.name: own.name for sent, own in zip(request.tools, self.tools, strict=True)}
        self.state = request.state._replace(events=tuple(map(self.as_known, request.state.events)))

    def as_known(self, event: Event) -> Event:
        return event._replace(tool=self._own.get(event.tool, event.tool))

    def as_sent(self, call: Call) -> Call:
        return replace(call, tool=next(sent for sent, name in self._own.items() if name == call.tool))

    def refusal(self, call: Call, allow_writes: bool) -> str:
        is_read = any(tool.read_only for tool in self.tools if tool.name == call.tool)
        return self._request.refusal(self.as_sent(call)) if allow_writes or is_read else "writes are left to the LLM"


def reads_among(tools: Sequence[Tool], given: Given, known: Mapping[str, Tool]) -> set[str]:
    """Which of a request's tools only read, in its own spelling."""
    return {sent.name for sent, own in zip(tools, _as_known(tools, known, given), strict=True) if own.read_only}


def _as_known(tools: Sequence[Tool], known: Mapping[str, Tool], given: Given) -> list[Tool]:
    """Under a model's names, with the hints that are given or else with its own."""
    own = _own_names([tool.name for tool in tools], known)
    listed = {name: each.tool for name, each in given.match({*own, *own.values()}).items()}
    hints = {sent: listed.get(sent) or listed.get(name) or known.get(name) for sent, name in own.items()}
    reads = {sent for sent, hint in hints.items() if hint and hint.read_only}
    return [replace(tool, name=own[tool.name], read_only=tool.name in reads) for tool in tools]


def _readers_encoder(backend: Backend) -> Encoder | None:
    """Only the reader encodes replies."""
    return backend.engine.encoder if isinstance(backend, Local) and READER in backend.engine.manifest.files else None


def _own_names(sent: Sequence[str], known: Collection[str]) -> dict[str, str]:
    """For each of the request's names, the model's. Two that could be one tool are both left as they are."""
    spelled = {_spelling(name): name for name in known}
    unsure = {name for names in (sent, known) for name, count in Counter(map(_spelling, names)).items() if count > 1}
    return {name: name if _spelling(name) in unsure else spelled.get(_spelling(name), name) for name in sent}


def _spelling(name: str) -> str:
    return _NOT_IN_A_NAME.sub("_", _MCP_PREFIX.sub("", name))
