"""One small conversation as a request to each of the three APIs."""

import json

SCHEMA = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
FUNCTION = {"name": "get_order", "description": "Look up an order.", "parameters": SCHEMA}
SYSTEM, QUESTION, ARGUMENTS, RESULT = "Be brief.", "Where is order W1?", {"order_id": "W1"}, "Shipped."


def chat(*call_ids):
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": QUESTION}]
    for call_id in call_ids:
        function = {"name": "get_order", "arguments": json.dumps(ARGUMENTS)}
        call = {"id": call_id, "type": "function", "function": function}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call_id, "content": RESULT})
    return {"model": "gpt-test", "messages": messages, "tools": [{"type": "function", "function": FUNCTION}]}


def responses(*call_ids):
    items = [{"role": "user", "content": QUESTION}]
    for call_id in call_ids:
        items.append({"type": "function_call", "call_id": call_id, "name": "get_order"})
        items[-1]["arguments"] = json.dumps(ARGUMENTS)
        items.append({"type": "function_call_output", "call_id": call_id, "output": RESULT})
    tools = [{"type": "function"} | FUNCTION]
    return {"model": "gpt-test", "instructions": SYSTEM, "input": items, "tools": tools, "store": False}


def messages(*call_ids):
    history = [{"role": "user", "content": QUESTION}]
    for call_id in call_ids:
        call = {"type": "tool_use", "id": call_id, "name": "get_order", "input": ARGUMENTS}
        result = {"type": "tool_result", "tool_use_id": call_id, "content": RESULT}
        history += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    tools = [{"name": "get_order", "description": FUNCTION["description"], "input_schema": SCHEMA}]
    return {"model": "claude-test", "max_tokens": 1024, "system": SYSTEM, "messages": history, "tools": tools}


BODIES = {"chat": chat, "responses": responses, "messages": messages}
