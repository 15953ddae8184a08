"""An LLM at an OpenAI-compatible endpoint."""

import math
import os
from collections.abc import Mapping
from typing import Any

from nextmove.agent.llm import Completion, Message
from nextmove.errors import NextmoveError, first_line


class OpenAILLM:
    """A model at any OpenAI-compatible endpoint. Prices are per million tokens, and `options` go into each request."""

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        input_price: float = 0.0,
        output_price: float = 0.0,
        timeout: float = 120.0,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        import openai  # not at the top: it takes longer than starting the server

        for name, value in {"input_price": input_price, "output_price": output_price, "timeout": timeout}.items():
            if not (isinstance(value, int | float) and 0 <= value < math.inf):
                raise NextmoveError(f"`{name}` is {value!r}. Give a number that is not negative.")
        # OpenAI's key must not reach another endpoint unasked. The client insists on one, which local servers ignore.
        api_key = api_key or ("none" if base_url else os.environ.get("OPENAI_API_KEY"))
        if not api_key:
            raise NextmoveError(f"There is no key for {model!r}. Give `api_key` or `base_url`, or set OPENAI_API_KEY.")
        self.model, self.input_price, self.output_price = model, input_price, output_price
        self._client = openai.OpenAI(base_url=base_url, api_key=api_key, timeout=timeout)
        self._options = dict(options or {})

    def complete(self, messages: list[Message], tools: list[dict[str, Any]]) -> Completion:
        import openai

        request: dict[str, Any] = {"messages": messages} | ({"tools": tools} if tools else {})  # [] is refused
        where = f"{self.model!r} at {self._client.base_url.copy_with(userinfo=b'')}"
        try:
            response = self._client.chat.completions.create(model=self.model, extra_body=self._options, **request)
        except (openai.OpenAIError, ValueError) as error:
            raise NextmoveError(f"{where} failed: {first_line(error)}.") from error
        try:
            written = response.choices[0].message.to_dict(warnings=False)
        except (AttributeError, IndexError, TypeError):  # the client does not validate what it receives
            raise NextmoveError(f"{where} sent no chat completion: {str(response)[:200]}") from None
        # Reasoning and signatures must go back to their provider, but others refuse even empty unknown fields.
        message = {"role": "assistant", "content": None} | {key: value for key, value in written.items() if value}
        tokens = (getattr(response.usage, name, 0) or 0 for name in ("prompt_tokens", "completion_tokens"))
        return Completion(message, *tokens)
