"""An LLM at an OpenAI-compatible endpoint, through Chat Completions or Responses."""

import math
import os
import re
from collections.abc import Mapping
from typing import Any, Literal

from nextmove.agent import responses
from nextmove.agent.calls import with_ids
from nextmove.agent.llm import Completion, Message
from nextmove.agent.providers import Provider, WireNames
from nextmove.conversation.apis import CHAT, RESPONSES
from nextmove.conversation.apis.api import MISSHAPEN, Json
from nextmove.cost import FREE, chosen_prices
from nextmove.errors import NextmoveError, first_line

_MAY_NEED_RESPONSES = re.compile(r"gpt-[5-9]|o\d")


class OpenAILLM:
    """A model at any OpenAI-compatible endpoint. `options` go into each request.

    Prices are per million tokens, and default to the listed ones for the model's name. `api` defaults to "chat", and
    to "responses" for a model that refuses it. `tool_choice` says that the endpoint takes `allowed_tools` and `none`
    without losing its cache, which by default only OpenAI's own is taken to do.
    """

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        input_price: float | None = None,
        output_price: float | None = None,
        timeout: float = 120.0,
        options: Mapping[str, Any] | None = None,
        cache_read_price: float | None = None,
        cache_write_price: float | None = None,
        api: Literal["chat", "responses"] | None = None,
        tool_choice: bool | None = None,
    ) -> None:
        import openai  # not at the top: it takes longer than starting the server

        prices = {"input": input_price, "output": output_price}
        prices |= {"cache_read": cache_read_price, "cache_write": cache_write_price}
        numbers = {f"{name}_price": price for name, price in prices.items() if price is not None} | {"timeout": timeout}
        for name, value in numbers.items():
            if not (isinstance(value, int | float) and 0 <= value < math.inf):
                raise NextmoveError(f"`{name}` is {value!r}. Give a number that is not negative.")
        if api not in (None, "chat", "responses"):
            raise NextmoveError(f"`api` is {api!r}. Give 'chat' or 'responses'.")
        # OpenAI's key must not reach another endpoint unasked. The client insists on one, which local servers ignore.
        api_key = api_key or ("none" if base_url else os.environ.get("OPENAI_API_KEY"))
        if not api_key:
            raise NextmoveError(f"There is no key for {model!r}. Give `api_key` or `base_url`, or set OPENAI_API_KEY.")
        self.model, self.prices = model, chosen_prices(model, *prices.values()) or FREE
        self.input_price, self.output_price = self.prices.input, self.prices.output
        self._client = openai.OpenAI(base_url=base_url, api_key=api_key, timeout=timeout)
        self._url = self._client.base_url.copy_with(userinfo=b"")
        self.tool_choice = f".{self._url.host}".endswith(".api.openai.com") if tool_choice is None else tool_choice
        self._api, self._options = api, dict(options or {})

    def complete(self, messages: list[Message], tools: list[dict[str, Any]]) -> Completion:
        import openai

        provider, names = Provider(str(self._url), self.model), WireNames(tools)
        request: Json = {"model": self.model, "messages": [names.sent(provider.fitted(each)) for each in messages]}
        if tools:  # [] is refused
            request["tools"] = names.tools
            if self.tool_choice and (allowed := getattr(tools, "allowed", None)) is not None:
                request["tool_choice"] = _choice([*map(names.on_the_wire, allowed)])
        try:
            completion = self._through_either(request)
        except (openai.OpenAIError, ValueError) as error:
            raise NextmoveError(f"{self.model!r} at {self._url} failed: {first_line(error)}.") from error
        message = names.received(with_ids(completion.message))
        provider.wrote(message)
        return Completion(message, usage=completion.usage, cut=completion.cut)

    def _through_either(self, request: Json) -> Completion:
        import openai

        try:
            return self._through(self._api or "chat", request)
        except (openai.BadRequestError, openai.NotFoundError) as refusal:
            if self._api or not ("responses" in str(refusal).lower() or _MAY_NEED_RESPONSES.match(self.model)):
                raise
            try:
                completion = self._through("responses", request)
            except openai.APIStatusError:
                raise refusal from None
        self._api = "responses"
        return completion

    def _through(self, api: str, request: Json) -> Completion:
        if api == "chat":
            spoken = [responses.without_items(message) for message in request["messages"]]
            body = request | {"messages": spoken} | self._options
        else:
            body = responses.request_of(request | self._options)
        reader = CHAT if api == "chat" else RESPONSES
        reply: Any = self._client.post(reader.path, cast_to=object, body=body)
        try:
            turn = reader.turn(reply)
            message = _chat_message(reply) if api == "chat" else responses.message_of(turn.message, reply)
        except MISSHAPEN:
            raise NextmoveError(f"{self.model!r} at {self._url} sent no completion: {str(reply)[:200]}") from None
        return Completion(message, usage=turn.usage, cut=turn.cut)


def _choice(allowed: list[str]) -> Json | str:
    tools = [{"type": "function", "function": {"name": name}} for name in allowed]
    return {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": tools}} if tools else "none"


def _chat_message(reply: Json) -> Message:
    """Reasoning and signatures must go back to their provider, but others refuse even empty unknown fields."""
    written = reply["choices"][0]["message"]
    return {"role": "assistant", "content": None} | {key: value for key, value in written.items() if value}
