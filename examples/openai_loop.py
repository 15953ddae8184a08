"""The gate in a plain OpenAI loop: python examples/openai_loop.py MODEL STRONG_LLM CHEAP_LLM REQUEST"""

import json
import sys
import uuid

from library import FUNCTIONS, GATE_TOOLS, POLICY, TOOLS
from openai import OpenAI

from nextmove import Call, Gate, Narrow, Reply

folder, strong, cheap, request = sys.argv[1:]
gate, client, session = Gate(folder, GATE_TOOLS, tau=0.5), OpenAI(), uuid.uuid4().hex
messages = [{"role": "system", "content": POLICY}, {"role": "user", "content": request}]


def ask(by, allowed=None):
    """`tools` is the same in every request, or the provider's prompt cache would be lost."""
    choice = "auto" if allowed is None else "none"
    if allowed:  # OpenAI's own. With another provider, leave `tool_choice` out, and check what the cheap LLM calls.
        named = [{"type": "function", "function": {"name": name}} for name in allowed]
        choice = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": named}}
    request = {"messages": messages, "tools": [*TOOLS.values()], "tool_choice": choice}
    completion = client.chat.completions.create(model=cheap if by == "cheap" else strong, **request)
    if (reason := completion.choices[0].finish_reason) not in ("stop", "tool_calls"):
        sys.exit(f"The answer was cut short: {reason}.")
    return by, completion.choices[0].message.to_dict()


for _ in range(30):
    match result := gate.decide({"messages": messages}, session=session):
        case Call():
            function = {"name": result.tool, "arguments": json.dumps(result.arguments)}
            call = {"id": uuid.uuid4().hex[:9], "type": "function", "function": function}
            by, message = "gate", {"role": "assistant", "content": None, "tool_calls": [call]}
        case Narrow():
            by, message = ask("cheap" if result.cheap else "strong", result.tools)
        case Reply():
            by, message = ask("cheap", ())
        case _:
            by, message = ask("strong")
    gate.record(result, message, by=by)
    messages.append(message)
    if not message.get("tool_calls"):
        print(message["content"])
        break
    for call in message["tool_calls"]:
        name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
        print(f"{by}: {name} {arguments}")
        content = json.dumps(FUNCTIONS[name](**arguments))
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": content})
