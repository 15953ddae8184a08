"""How a proxy is set up."""

from dataclasses import dataclass, field
from typing import Literal

Mode = Literal["on", "shadow", "off"]


@dataclass(frozen=True)
class ProxySettings:
    upstream: str
    host: str = "127.0.0.1"
    port: int = 8080
    mode: Mode = "on"
    timeout: float = 1.0  # seconds that a request may wait for the gate
    max_body: int = 32 << 20  # bytes that are read of a request, and kept of a reply. Claude takes no more.
    provider: str | None = None  # whose repairs to make, where the host and the model's name do not say
    key: str | None = field(default=None, repr=False)  # for the routes under /nextmove/
