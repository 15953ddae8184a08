"""What the loop needs of an LLM."""

from typing import Any, NamedTuple, Protocol, Self

from nextmove.cost import FREE, Prices, Usage, chosen_prices

Message = dict[str, Any]  # in OpenAI chat form


class _Counted(NamedTuple):
    message: Message
    input_tokens: int = 0
    output_tokens: int = 0


class Completion(_Counted):
    """It unpacks into its first three. `usage` stands for the two counts, and tells the cached tokens apart.

    `cut` says that a token limit or a filter ended the answer, so that it must not be acted on.
    """

    cut = False
    _usage: Usage | None = None

    def __new__(
        cls,
        message: Message,
        input_tokens: int = 0,
        output_tokens: int = 0,
        *,
        usage: Usage | None = None,
        cut: bool = False,
    ) -> Self:
        counts = (int(usage.prompt), int(usage.output)) if usage else (input_tokens, output_tokens)
        self = super().__new__(cls, message, *counts)
        self._usage, self.cut = usage, cut
        return self

    @property
    def usage(self) -> Usage:
        return self._usage or Usage(plain=self.input_tokens, output=self.output_tokens)


class Tools(list[dict[str, Any]]):
    """The tools of a request, in OpenAI's form."""

    allowed: tuple[str, ...] | None = None  # the names of those that the gate would have it call, if not all


class LLM(Protocol):
    """It may also have an `input_price` and an `output_price`, per million tokens.

    One whose `tool_choice` is true keeps to `tools.allowed`.
    """

    def complete(self, messages: list[Message], tools: list[dict[str, Any]], /) -> Completion: ...


def as_completion(returned: tuple[Message, int, int]) -> Completion:
    return returned if isinstance(returned, Completion) else Completion(*returned)


def prices_of(llm: LLM) -> Prices:
    """Its whole `prices`, unless a program has set the two plain ones since."""
    plain = [float(getattr(llm, name, 0)) for name in ("input_price", "output_price")]
    if isinstance(whole := getattr(llm, "prices", None), Prices) and [whole.input, whole.output] == plain:
        return whole
    return chosen_prices(None, *plain) or FREE
