"""The gate in a pydantic-ai agent: python examples/pydantic_ai_agent.py MODEL STRONG_LLM CHEAP_LLM REQUEST"""

import sys
from dataclasses import replace

from library import FUNCTIONS, GATE_TOOLS, POLICY
from pydantic_ai import Agent, ModelResponse, ToolCallPart
from pydantic_ai.capabilities import Hooks
from pydantic_ai.models.openai import OpenAIChatModel

from nextmove import Call, Gate, Narrow, Reply

folder, strong, cheap, request = sys.argv[1:]
gate, hooks = Gate(folder, GATE_TOOLS, tau=0.5), Hooks()
llms = {"strong": OpenAIChatModel(strong), "cheap": OpenAIChatModel(cheap)}


@hooks.on.model_request
async def gated(context, *, request_context, handler):
    """The tools are the same in every request, or the provider's prompt cache would be lost."""
    result = await gate.adecide(request_context.messages, session=context.conversation_id)
    by, response = "strong", None
    if isinstance(result, Call):
        by, response = "gate", ModelResponse([ToolCallPart(result.tool, result.arguments)])
    elif isinstance(result, Reply) or (isinstance(result, Narrow) and result.cheap):
        draft = await handler(replace(request_context, model=llms["cheap"]))
        if all(call.tool_name in getattr(result, "tools", ()) for call in draft.tool_calls):
            by, response = "cheap", draft
    response = response or await handler(request_context)
    gate.record(result, response, by=by, whole=by == "strong")
    for call in response.tool_calls:
        print(f"{by}: {call.tool_name} {call.args_as_dict()}")
    return response


agent = Agent(llms["strong"], system_prompt=POLICY, tools=[*FUNCTIONS.values()], capabilities=[hooks])
print(agent.run_sync(request).output)
