"""A request to an LLM that the gate may answer in its place. The proxy and `wrap` differ only in how it travels."""

from dataclasses import dataclass
from functools import cached_property

from nextmove.conversation.apis import CHAT
from nextmove.conversation.apis.api import MALFORMED, MISSHAPEN, Api, Json
from nextmove.conversation.apis.call_ids import inserted_in_a_row
from nextmove.conversation.apis.repairs import PROVIDERS, Repairs, repairs_for
from nextmove.conversation.events import Tool
from nextmove.conversation.states import State, read_state
from nextmove.gate.checks import MOST_IN_A_ROW
from nextmove.gate.results import Call
from nextmove.gate.schemas import fits


@dataclass(frozen=True, eq=False)
class Request:
    """Each part is read once, when it is first needed. `provider` overrides what `upstream` and the model suggest."""

    api: Api
    body: Json
    upstream: str = ""
    provider: str | None = None

    @property
    def model(self) -> str:
        return str(self.body.get("model") or "")

    @cached_property
    def messages(self) -> list[Json]:
        """Empty if they cannot be read."""
        try:
            return self.api.messages(self.body)
        except MISSHAPEN:
            return []

    @cached_property
    def tools(self) -> tuple[Tool, ...]:
        try:
            return self.api.tools(self.body)
        except MISSHAPEN:
            return ()

    @cached_property
    def state(self) -> State:
        """The conversation and its tools, without the request's settings."""
        return read_state({"messages": self.messages})._replace(tools=self.tools)

    @cached_property
    def obstacle(self) -> str:
        """Why no turn may be inserted, whatever the gate says, or nothing."""
        if obstacle := self.api.obstacle(self.body, self.messages, self.tools):
            return obstacle
        if any(self._repairs) and self.api is not CHAT:
            return "this provider takes another's turn only through Chat"
        if inserted_in_a_row(self.messages) >= MOST_IN_A_ROW:
            return f"{MOST_IN_A_ROW} turns in a row were inserted"
        return MALFORMED if self.state.malformed else ""

    @cached_property
    def repaired(self) -> Json | None:
        """What to send in the body's place, if its history has inserted turns that the provider would refuse."""
        try:
            return self.api.repaired(self.body, self._repairs)
        except MISSHAPEN:  # the provider will say what is wrong with it
            return None

    def refusal(self, call: Call) -> str:
        """Why this call is no answer to a request that has no obstacle, or nothing."""
        tool = next((tool for tool in self.tools if tool.name == call.tool), None)
        if tool is None or tool.name not in self.api.callable_tools(self.body):
            return "the request does not offer the tool"
        return "" if fits(tool, call.arguments) else "the arguments do not fit the request's schema"

    def reply(self, call: Call) -> Json:
        return self.api.reply(self.body, call.tool, call.arguments)

    @property
    def _repairs(self) -> Repairs:
        return PROVIDERS[self.provider] if self.provider else repairs_for(self.upstream, self.model)
