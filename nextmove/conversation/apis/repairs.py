"""What a provider needs added to a turn that its model did not write. Others refuse the very same fields."""

from typing import NamedTuple
from urllib.parse import urlsplit


class Repairs(NamedTuple):
    signature: bool = False  # Gemini checks that the first call of each step carries a thought signature
    reasoning: bool = False  # DeepSeek and Kimi check that a turn with calls has `reasoning_content`


PROVIDERS = {
    "plain": Repairs(),
    "gemini": Repairs(signature=True),
    "deepseek": Repairs(reasoning=True),
    "kimi": Repairs(reasoning=True),
}
_BY_DOMAIN = {
    "deepseek.com": "deepseek",
    "moonshot.ai": "kimi",
    "moonshot.cn": "kimi",
    "kimi.com": "kimi",
    "generativelanguage.googleapis.com": "gemini",
    # These serve others' models under their names, with rules of their own.
    "cerebras.ai": "plain",
    "groq.com": "plain",
    "mistral.ai": "plain",
}


def repairs_for(base_url: str, model: str) -> Repairs:
    """By the host, or behind a gateway by the model's name. A cached prompt needs the same repairs each time."""
    host = f".{urlsplit(base_url).hostname}"
    by_host = (name for domain, name in _BY_DOMAIN.items() if host.endswith(f".{domain}"))
    by_model = (name for name in PROVIDERS if name in model.lower())
    return PROVIDERS[next(by_host, next(by_model, "plain"))]
