"""The learning side without the wire: requests go straight to it, and its steps are taken when a test says so."""

import copy
import json
import shutil
import time
from collections import Counter
from typing import ClassVar

from nextmove.bench.proxy.agent import play
from nextmove.bench.proxy.upstream import LoggedLLM
from nextmove.conversation.apis import CHAT
from nextmove.conversation.tools import openai_tool
from nextmove.cost import Usage
from nextmove.data.logs import iter_episodes
from nextmove.data.synthetic import TOOLS
from nextmove.errors import NextmoveError
from nextmove.gate.inserter import Inserter
from nextmove.gate.insertion import Request
from nextmove.model.folder import read_manifest
from nextmove.serve.proxy.learning.coach import replaying
from nextmove.serve.proxy.learning.ledger.episodes import read_episode
from nextmove.serve.proxy.learning.options import Options
from nextmove.serve.proxy.learning.status.report import report
from nextmove.serve.proxy.learning.steward import Learner
from nextmove.serve.proxy.seam import Asked, Outcome, Verdict

USAGE = Usage(plain=100, read=1000, output=10)


class InlineJob:
    """Replays for real. The trainer `copy MODEL` gives that model, and fails if there is none."""

    logs: ClassVar[list] = []  # the episodes of each training
    is_over = True

    def __init__(self, command, folder):
        self.folder, self.failure = folder, ""
        if command[0] != "copy":
            try:
                replaying.replay(folder)
            except NextmoveError as error:
                self.failure = str(error)
        elif command[1] is None:
            self.failure = "status 1: out of memory"
        else:
            self.logs.append([*iter_episodes([command[2]])])
            shutil.copytree(command[1], command[-1])

    def close(self):
        shutil.rmtree(self.folder)


class KeptInserter:
    """The real one, but each model is loaded once and each state decided once, as the tests share their traffic."""

    _kept: ClassVar[dict] = {}

    def __init__(self, model, tools=None, allow_writes=False, tau=None):
        key = (read_manifest(model).name, bool(tools), allow_writes, tau)
        if key not in self._kept:
            self._kept[key] = Inserter(model, tools, allow_writes, tau), {}
        self._inserter, self._results = self._kept[key]

    def __getattr__(self, name):
        return getattr(self._inserter, name)

    def decide(self, request):
        key = (request.state.events, frozenset(tool.name for tool in request.tools))
        if key not in self._results:
            self._results[key] = self._inserter.decide(request)
        return self._results[key]


class Rig:
    def __init__(self, **options):
        self.options = Options(**options)
        self.learner, self._llm = Learner(self.options), LoggedLLM()
        self.ledger = self.learner.ledger

    def send(self, body, answer, headers=None, cut=False, status=200):
        """`answer` gives the upstream's reply."""
        asked = Asked(Request(CHAT, copy.deepcopy(body)), headers or {}, "caller", time.time())
        is_asked = self.options.mode == "on" and not asked.request.obstacle
        verdict = self.learner.decide(asked) if is_asked else Verdict("")
        reply = asked.request.reply(verdict.call) if verdict.call else answer(body)
        turn = CHAT.turn(reply)._replace(cut=cut) if status == 200 else None
        self.learner.finished(asked, verdict, Outcome(bool(verdict.call), status, turn, 0))
        return reply

    def say(self, messages, message, usage=USAGE, model="gpt-4.1", tools=TOOLS, **how):
        """Gives the history with the answer."""
        body = {"model": model, "messages": messages, "tools": [*map(openai_tool, tools)]}
        reply = self.send(body, lambda body: CHAT.written(body, message, usage), **how)
        return [*messages, CHAT.turn(reply).message]

    def feed(self, episodes, model="gpt-4.1", named=False, needless_tokens=20):
        """Gives `play`'s counts."""
        counts = Counter()
        for episode in episodes:
            headers = {"x-nextmove-episode": episode.id} if named else {}

            def send(body, headers=headers):
                return self.send(body | {"model": model}, self._llm.answer, headers)

            counts += play(episode, self._llm, send, {"": needless_tokens})
        return counts

    def settle(self):
        """Takes steps until nothing is left to do, and gives the busiest agent's status."""
        for _ in range(20):
            before = self.agents
            self.learner.step()
            assert not self.learner._failures
            if self.agents == before and not any(agent["busy"] for agent in before):
                return self.agents[0]
        raise AssertionError(json.dumps(self.agents))

    @property
    def agents(self):
        return report(self.ledger)["agents"]

    @property
    def episodes(self):
        return [read_episode(self.ledger, row["id"]) for row in self.ledger.rows("SELECT id FROM episodes ORDER BY id")]


def user(text):
    return {"role": "user", "content": text}


def says(text):
    return {"role": "assistant", "content": text}


def calls(*made, text=None):
    """Each is a call's id, its tool and its arguments."""
    entries = [
        {"id": name, "type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}
        for name, tool, arguments in made
    ]
    return {"role": "assistant", "content": text, "tool_calls": entries}


def result(call, text):
    return {"role": "tool", "tool_call_id": call, "content": text}


def stored_bytes(folder):
    return b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())
