"""A local OpenAI-compatible endpoint, and a gate, that each say what they are told to."""

import copy
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from types import SimpleNamespace

from nextmove import Escalate, OpenAILLM
from nextmove.conversation.states import read_state
from nextmove.conversation.tools import openai_tool
from nextmove.data.synthetic import TOOLS
from nextmove.gate.objects import as_json
from nextmove.gate.rules import read_rules

INPUT_TOKENS, OUTPUT_TOKENS = 100, 10
NAMES = [tool.name for tool in TOOLS]
CATALOG = [openai_tool(tool) | {"annotations": {"readOnlyHint": tool.read_only}} for tool in TOOLS]

_ids = count()


def says(text):
    return {"role": "assistant", "content": text}


def calls(*pairs):
    """One turn of (tool, arguments). Arguments given as text are sent as they are."""
    functions = [
        {"name": tool, "arguments": each if isinstance(each, str) else json.dumps(each)} for tool, each in pairs
    ]
    written = [{"id": f"call_{next(_ids)}", "type": "function", "function": function} for function in functions]
    return says(None) | {"tool_calls": written}


def shown(request):
    return [tool["function"]["name"] for tool in request.get("tools", [])]


class Endpoint:
    """`scripts` has each model's answers in order: a message, a status, a raw body, or a function of the request."""

    def __init__(self, url):
        self.url, self.scripts, self.requests, self.keys = url, {}, [], []

    def llm(self, model, *script, **settings):
        self.scripts[model] = [*script]
        return OpenAILLM(model, base_url=self.url, **settings)

    @property
    def asked(self):
        return [(request["model"], shown(request)) for request in self.requests]

    def answer(self, request):
        self.requests.append(request)
        script = self.scripts.get(request["model"])
        if problem := _problem(request) or (not script and "the script has ended"):
            return 400, {"error": {"message": problem}}
        answer = script[0](request) if callable(script[0]) else script.pop(0)
        if isinstance(answer, int):
            return answer, {"error": {"message": "a scripted failure"}}
        if isinstance(answer, bytes):
            return 200, answer
        choice = {"index": 0, "message": answer, "finish_reason": "tool_calls" if answer.get("tool_calls") else "stop"}
        usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
        usage["total_tokens"] = sum(usage.values())
        head = {"id": "scripted", "object": "chat.completion", "created": 1, "model": request["model"]}
        return 200, head | {"choices": [choice], "usage": usage}


def _problem(request):
    """What OpenAI's own endpoint refuses."""
    if request.get("tools") == []:
        return "`tools` is empty"
    waiting = []
    for message in [*request["messages"], says("")]:
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                return "a result answers no call"
            waiting.remove(message["tool_call_id"])
        elif waiting:
            return "a call has no result"
        else:
            waiting = [call["id"] for call in message.get("tool_calls") or []]
    return None


@contextmanager
def scripted_endpoint():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            endpoint.keys.append(self.headers["authorization"])
            status, answer = endpoint.answer(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            body = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
            self.send_response(status)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body)))
            self.send_header("retry-after-ms", "1")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        endpoint = Endpoint(f"http://127.0.0.1:{server.server_port}/v1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield endpoint
        finally:
            server.shutdown()


class ScriptedGate:
    """Gives these results in order, and then escalates. `done` holds the answers of the `done` head."""

    def __init__(self, *results, rules=(), done=(), risk=None):
        self.results, self.done = [*results], [*done]
        self.states, self.sessions, self.judged, self.records = [], [], [], []
        self._decider = SimpleNamespace(tools={tool.name: tool for tool in TOOLS}, risk=risk, decide=self._judge)
        self._rules = read_rules(rules, self._decider.tools)

    def _judge(self, state):
        self.judged.append(state.source)
        return SimpleNamespace(done=self.done.pop(0) if self.done else 1.0)

    def decide(self, state, *, session):
        self.states.append(copy.deepcopy(as_json(state)))
        self.sessions.append(session)
        return self.results.pop(0) if self.results else Escalate(reason="scripted")

    async def adecide(self, state, *, session):
        return self.decide(state, session=session)

    def record(self, result, message, *, by, whole=False):
        self.records.append((result, message, by, whole))

    def missing_lookup(self, state, tool, arguments):
        events = read_state(state).events
        unmet = (rule for rule in self._rules if rule.tool == tool and not rule.holds(events, arguments))
        return next((rule.lookup[0] for rule in unmet), None)


class Desk:
    """The functions of the synthetic library desk. `made` lists their calls."""

    def __init__(self):
        self.made = []
        self.functions = {name: self._function(name) for name in NAMES}

    def _function(self, name):
        def function(**arguments):
            self.made.append((name, arguments))
            if name == "find_member":
                return {"member": "m7", "standing": "good"}
            return [{"title": "Emma", "due": "3 May"}] if name == "list_loans" else {"ok": True}

        return function
