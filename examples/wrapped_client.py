"""The gate inside the `openai` client: python examples/wrapped_client.py MODEL LLM REQUEST"""

import json
import sys

from library import FUNCTIONS, GATE_TOOLS, POLICY, TOOLS
from openai import OpenAI

from nextmove import Gate, wrap

folder, llm, request = sys.argv[1:]
client = wrap(OpenAI(), Gate(folder, GATE_TOOLS, tau=0.5))  # the only line that knows of nextmove
messages = [{"role": "system", "content": POLICY}, {"role": "user", "content": request}]

for _ in range(30):
    message = client.chat.completions.create(model=llm, messages=messages, tools=[*TOOLS.values()]).choices[0].message
    messages.append(message)
    if not message.tool_calls:
        print(message.content)
        break
    for call in message.tool_calls:
        content = json.dumps(FUNCTIONS[call.function.name](**json.loads(call.function.arguments)))
        messages.append({"role": "tool", "tool_call_id": call.id, "content": content})
