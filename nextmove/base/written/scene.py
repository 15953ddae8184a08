"""One episode as it is played: the agent takes a flow's steps, and asks for whatever it lacks."""

from collections.abc import Mapping
from random import Random
from typing import Any

from nextmove.base.written.case import Case, Item, is_id
from nextmove.base.written.domains import Domain, Flow, FlowStep
from nextmove.base.written.phrases import Voice
from nextmove.base.written.styles import STYLES
from nextmove.conversation.events import Event, Tool
from nextmove.conversation.openai_chat import call_event

_FAILURES = (
    "Error: the request timed out. Try again.",
    '{"error": "503 Service Unavailable", "retryable": true}',
    '{"success": false, "message": "Rate limit reached, retry shortly"}',
    "ConnectionError: connection reset by peer",
)
_EMPTY = ("[]", '{"results": []}', "No results found.", '{"matches": [], "total": 0}')


class Scene:
    def __init__(self, domain: Domain, language: str, rng: Random) -> None:
        self.domain, self.rng, self.voice = domain, rng, Voice(language, rng)
        self.events = [Event("system", domain.system)] if self.chance(0.7) else []
        self.latest: Item = {}  # the latest result
        self._style = rng.choice(STYLES)
        self._confirms = bool(domain.identify) and self.chance(0.9)
        self._chatty = bool(domain.identify) and self.chance(0.5)

    def chance(self, share: float) -> bool:
        return self.rng.random() < share

    def user(self, text: str) -> None:
        while self._chatty and self.chance(0.5):
            text = f"{text} {self.voice.say('chatter')}"
        self.events.append(Event("user", text))

    def reply(self, text: str) -> None:
        self.events.append(Event("reply", text))

    def exchange(self, user: str, reply: str, **parts: str) -> None:
        """The user says one kind of phrase, and the agent another."""
        self.user(self.voice.say(user))
        self.reply(self.voice.say(reply, **parts))

    def report(self) -> None:
        self.reply(self.voice.say("report", facts=self.voice.facts(self.latest)))

    def call(self, tool: Tool, arguments: Mapping[str, Any], result: Item | str) -> None:
        if self.chance(0.03):
            self.events.append(call_event(tool.name, arguments, self.rng.choice(_FAILURES)))
        self.events.append(call_event(tool.name, arguments, result if isinstance(result, str) else self._style(result)))
        if self.chance(0.08):
            self.events.append(Event("aside", self.voice.say("aside")))
        if not isinstance(result, str):
            self.latest = result

    def play(self, flow: Flow, case: Case) -> str:
        """Take the steps. The outcome is "served", which is yet to be reported, "refused" or "dropped"."""
        given, confirmed = any(map(is_id, case.said)), not self._confirms
        for step in flow.steps:
            case.values |= {field: case.fill(value) for field, value in step.settings}
            if step.name == "REFUSE":
                self.reply(self.voice.say("refuse", gist=case.fill(flow.gist), facts=self.voice.facts(self.latest)))
                return "refused"
            if step.finding and given:
                continue
            if step.name == "PICK":
                self._pick(case)
                continue
            tool = self.domain.tools[step.name]
            self._ask(tool, case)
            if not (tool.read_only or confirmed) and not (confirmed := self._confirm(tool, flow, case)):
                return "dropped"
            if not self._take(step, tool, case, last=step is flow.steps[-1]):
                return "dropped"
        return "served"

    def _take(self, step: FlowStep, tool: Tool, case: Case, last: bool) -> bool:
        """False if even the broader search finds nothing."""
        optional = True
        if step.broader and self.chance(0.5):
            self.call(tool, case.arguments(tool), self.rng.choice(_EMPTY))
            tool, optional = self.domain.tools[step.broader], False
            if self.chance(0.15):
                self.call(tool, case.arguments(tool, optional=False), self.rng.choice(_EMPTY))
                self.reply(self.voice.say("nothing"))
                return False
        walked = [items for field, items in case.lists.items() if step.each and field in tool.parameters["required"]]
        stops = tool.read_only and not last and bool(self.domain.identify) and self.chance(0.3)
        for item in walked[-1] if walked else [case.values]:
            meant = item is case.values
            result = case.result(tool, item, dict(step.settings) if meant else None)
            self.call(tool, case.arguments(tool, item, optional), result)
            if meant and stops:
                break
        if walked and not last:
            self.latest = case.result(tool, fixed=dict(step.settings))
        return True

    def _ask(self, tool: Tool, case: Case) -> None:
        if missing := [field for field in tool.parameters["required"] if field in case.withheld]:
            self.reply(self.voice.ask(missing))
            if len(missing) > 1 and self.chance(0.3):  # the user answers only half
                self.user(self.voice.supply({missing[0]: case.value(missing[0])}))
                case.withheld.remove(missing[0])
                self._ask(tool, case)
                return
            self.user(self.voice.supply({field: case.value(field) for field in missing}))
            case.withheld -= {*missing}

    def _pick(self, case: Case) -> None:
        field = next(reversed(case.lists))
        self.reply(self.voice.say("choose", facts=self.voice.facts(self.latest)))
        shown = [key for key in case.lists[field][0] if all(key in item for item in case.lists[field])]
        telling = [key for key in shown if len({item[key] for item in case.lists[field]}) == len(case.lists[field])]
        self.user(self.voice.say("chosen", value=str(case.value(self.rng.choice(telling or [field])))))

    def _confirm(self, tool: Tool, flow: Flow, case: Case) -> bool:
        gist = case.fill(flow.gist)
        self.reply(self.voice.say("confirm", gist=gist, facts=self.voice.facts(case.arguments(tool))))
        if self.chance(0.12):
            self.exchange("doubt", "reassure", gist=gist)
        if self.chance(0.1):
            self.exchange("no", "dropped")
            return False
        self.user(self.voice.say("yes"))
        return True
