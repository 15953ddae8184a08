"""The mock upstream's three APIs. Each checks a request, reads its history, and writes a reply whole or in pieces."""

import hashlib
import json
import re
import uuid

PROMPT, CACHED, OUTPUT = 1000, 800, 20  # the tokens that every reply reports
_DUMMY_SIGNATURES = ("skip_thought_signature_validator", "context_engineering_is_the_way_to_go")


class Refused(Exception):
    def __init__(self, message, status=400):
        self.message, self.status = message, status


def require(condition, message):
    if not condition:
        raise Refused(message)


def _new(prefix):
    return prefix + uuid.uuid4().hex[:24]


def _text(content):
    return "".join(part.get("text", "") for part in content) if isinstance(content, list) else content or ""


def _halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def _call(call_id, name, arguments):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _paired(history):
    waiting = []
    for message in history:
        if message["role"] == "tool":
            require(message["tool_call_id"] in waiting, f"No tool call found for {message['tool_call_id']}.")
            waiting.remove(message["tool_call_id"])
        else:
            require(not waiting, f"No tool output found for {waiting}.")
            waiting = [call["id"] for call in message.get("tool_calls") or ()]
    require(not waiting, f"No tool output found for {waiting}.")
    return history


class Chat:
    def history(self, body):
        model, messages = body["model"], body["messages"]
        thinks = "deepseek" in model or "kimi" in model
        spoke = max((at for at, message in enumerate(messages) if message["role"] == "user"), default=0)
        for at, message in enumerate(messages):
            require(thinks or "reasoning_content" not in message, "Unknown field reasoning_content.")
            for order, call in enumerate(message.get("tool_calls") or ()):
                require(isinstance(json.loads(call["function"]["arguments"]), dict), "Arguments are no object.")
                require(not thinks or message.get("reasoning_content"), "reasoning_content is missing.")
                require("mistral" not in model or re.fullmatch("[A-Za-z0-9]{9}", call["id"]), "Bad tool call id.")
                require("gemini" in model or "extra_content" not in call, "Unknown field extra_content.")
                if "gemini" in model and order == 0 and at > spoke:
                    signature = call.get("extra_content", {}).get("google", {}).get("thought_signature")
                    require(signature in ("signed", *_DUMMY_SIGNATURES), "thought_signature is missing.")
        return _paired([message | {"content": _text(message.get("content"))} for message in messages])

    def reply(self, body, message):
        model, message = body["model"], dict(message)
        if message.get("tool_calls"):
            signed = {"extra_content": {"google": {"thought_signature": "signed"}}} if "gemini" in model else {}
            message["tool_calls"] = [
                call | signed | {"id": _new("")[:9] if "mistral" in model else _new("call_")}
                for call in message["tool_calls"]
            ]
        if "deepseek" in model or "kimi" in model:
            message["reasoning_content"] = "Thinking."
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
        usage = {"prompt_tokens": PROMPT, "completion_tokens": OUTPUT, "total_tokens": PROMPT + OUTPUT}
        usage["prompt_tokens_details"] = {"cached_tokens": CACHED}
        about = {"id": _new("chatcmpl-"), "object": "chat.completion", "created": 1, "model": model}
        return about | {"choices": [choice], "usage": usage}

    def events(self, body, reply):
        about = {key: reply[key] for key in ("id", "created", "model")} | {"object": "chat.completion.chunk"}
        (choice,) = reply["choices"]
        opening = {key: value for key, value in choice["message"].items() if key in ("role", "reasoning_content")}
        deltas = [opening, *({"content": half} for half in _halves(choice["message"]["content"] or ""))]
        for index, call in enumerate(choice["message"].get("tool_calls", ())):
            deltas.append({"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]})
            for half in _halves(call["function"]["arguments"]):
                deltas.append({"tool_calls": [{"index": index, "function": {"arguments": half}}]})
        yield from (about | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas)
        yield about | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
        if body.get("stream_options", {}).get("include_usage"):
            yield about | {"choices": [], "usage": reply["usage"]}
        yield "[DONE]"


class Responses:
    def __init__(self):
        self._issued, self._stored, self._reasoning_of = set(), {}, {}

    def _items(self, body):
        items = [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]
        references = [item["id"] for item in items if item.get("type") == "item_reference"]
        for name in filter(None, [body.get("previous_response_id"), *references]):
            require(name in self._stored, f"{name} not found.")
        items = [self._stored[item["id"]] if item.get("type") == "item_reference" else item for item in items]
        return self._stored.get(body.get("previous_response_id"), []) + items

    def history(self, body):
        history = [{"role": "system", "content": body["instructions"]}] if body.get("instructions") else []
        items = self._items(body)
        for item in items:
            kind, name = item.get("type", "message"), item.get("id")
            if kind in ("function_call", "reasoning") and name:
                require(name in self._issued, f"Item with id '{name}' not found.")
                needed = self._reasoning_of.get(name)
                require(not needed or any(each.get("id") == needed for each in items), f"{name} lacks its reasoning.")
            if kind == "reasoning":
                require(name in self._stored or item.get("encrypted_content"), "Reasoning was not stored.")
            elif kind == "function_call":
                if history[-1]["role"] != "assistant":
                    history.append({"role": "assistant", "content": ""})
                history[-1].setdefault("tool_calls", []).append(_call(item["call_id"], item["name"], item["arguments"]))
            elif kind == "function_call_output":
                history.append({"role": "tool", "tool_call_id": item["call_id"], "content": _text(item["output"])})
            elif kind == "message":
                history.append({"role": item["role"], "content": _text(item["content"])})
        return _paired(history)

    def reply(self, body, message):
        done = {"status": "completed"}
        output = [
            {"type": "function_call", "id": _new("fc_"), "call_id": _new("call_")} | call["function"] | done
            for call in message.get("tool_calls", ())
        ]
        if message["content"]:
            content = [{"type": "output_text", "text": message["content"], "annotations": []}]
            output.insert(0, {"type": "message", "id": _new("msg_"), "role": "assistant", "content": content} | done)
        if body.get("reasoning"):
            output.insert(0, {"type": "reasoning", "id": _new("rs_"), "summary": [], "encrypted_content": "sealed"})
            self._reasoning_of |= {item["id"]: output[0]["id"] for item in output[1:]}
        name = _new("resp_")
        self._issued |= {item["id"] for item in output}
        if body.get("store") is not False:
            self._stored |= {name: self._items(body) + output} | {item["id"]: item for item in output}
        usage = {"input_tokens": PROMPT, "output_tokens": OUTPUT, "total_tokens": PROMPT + OUTPUT}
        usage["input_tokens_details"] = {"cached_tokens": CACHED, "cache_write_tokens": 0}
        usage["output_tokens_details"] = {"reasoning_tokens": 0}
        about = {"id": name, "object": "response", "created_at": 1, "model": body["model"], "tools": []}
        return about | done | {"parallel_tool_calls": True, "tool_choice": "auto", "output": output, "usage": usage}

    def events(self, body, reply):
        return (event | {"sequence_number": at} for at, event in enumerate(self._events(reply)))

    def _events(self, reply):
        yield {"type": "response.created", "response": reply | {"status": "in_progress", "output": [], "usage": None}}
        for index, item in enumerate(reply["output"]):
            at = {"output_index": index, "item_id": item["id"]}
            empty = {"function_call": {"arguments": ""}, "message": {"content": []}}.get(item["type"], {})
            yield at | {"type": "response.output_item.added", "item": item | empty}
            if item["type"] == "function_call":
                for half in _halves(item["arguments"]):
                    yield at | {"type": "response.function_call_arguments.delta", "delta": half}
                yield at | {"type": "response.function_call_arguments.done", "arguments": item["arguments"]}
            for part in item.get("content", ()):
                at |= {"content_index": 0}
                yield at | {"type": "response.content_part.added", "part": part | {"text": ""}}
                for half in _halves(part["text"]):
                    yield at | {"type": "response.output_text.delta", "delta": half, "logprobs": []}
                yield at | {"type": "response.output_text.done", "text": part["text"], "logprobs": []}
            yield at | {"type": "response.output_item.done", "item": item}
        yield {"type": "response.completed", "response": reply}


class Messages:
    def history(self, body):
        history = [{"role": "system", "content": _text(body["system"])}] if body.get("system") else []
        opens_with = None  # the first block of the assistant's turn, which is the whole tool loop
        for message in body["messages"]:
            content = message["content"]
            blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
            made = []
            for block in blocks:
                if block["type"] == "tool_result":
                    result = _text(block.get("content"))
                    history.append({"role": "tool", "tool_call_id": block["tool_use_id"], "content": result})
                elif block["type"] == "tool_use":
                    require(re.fullmatch(r"[\w-]+", block["id"], re.ASCII), "Bad tool_use id.")
                    require(isinstance(block["input"], dict), "The input is no object.")
                    made.append(_call(block["id"], block["name"], json.dumps(block["input"])))
                elif block["type"] == "thinking":
                    require(block["signature"] == self._signature(body), "The thinking block's prefix has changed.")
            if message["role"] == "assistant":
                opens_with = opens_with or blocks[0]["type"]
                history.append({"role": "assistant", "content": _text(blocks), "tool_calls": made})
            elif all(block["type"] != "tool_result" for block in blocks):
                opens_with = None
                history.append({"role": message["role"], "content": _text(blocks)})
        is_manual = body.get("thinking", {}).get("type") == "enabled"
        require(not is_manual or opens_with in (None, "thinking"), "The turn must open with thinking.")
        return _paired(history)

    def _signature(self, body):
        prefix = [_text(body.get("system")), [tool["name"] for tool in body.get("tools", ())]]
        return hashlib.sha256(json.dumps(prefix).encode()).hexdigest()

    def reply(self, body, message):
        content = [{"type": "text", "text": message["content"]}] if message["content"] else []
        for call in message.get("tool_calls", ()):
            name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
            content.append({"type": "tool_use", "id": _new("toolu_"), "name": name, "input": arguments})
        if body.get("thinking", {}).get("type") in ("enabled", "adaptive"):
            content.insert(0, {"type": "thinking", "thinking": "Thinking.", "signature": self._signature(body)})
        usage = {"input_tokens": PROMPT - CACHED, "cache_read_input_tokens": CACHED, "output_tokens": OUTPUT}
        about = {"id": _new("msg_"), "type": "message", "role": "assistant", "model": body["model"], "usage": usage}
        stop = "tool_use" if message.get("tool_calls") else "end_turn"
        return about | {"content": content, "stop_reason": stop, "stop_sequence": None}

    def events(self, body, reply):
        usage = reply["usage"] | {"output_tokens": 1}
        yield {"type": "message_start", "message": reply | {"content": [], "stop_reason": None, "usage": usage}}
        yield {"type": "ping"}
        for index, block in enumerate(reply["content"]):
            if block["type"] == "tool_use":
                empty = {"input": {}}
                pieces = _halves(json.dumps(block["input"]))
                deltas = [{"type": "input_json_delta", "partial_json": half} for half in pieces]
            elif block["type"] == "thinking":
                empty = {"thinking": "", "signature": ""}
                deltas = [{"type": f"{key}_delta", key: block[key]} for key in empty]
            else:
                empty, deltas = {"text": ""}, [{"type": "text_delta", "text": half} for half in _halves(block["text"])]
            yield {"type": "content_block_start", "index": index, "content_block": block | empty}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
        stop = {"stop_reason": reply["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": stop, "usage": {"output_tokens": OUTPUT}}
        yield {"type": "message_stop"}
