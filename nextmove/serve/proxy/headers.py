"""Which headers pass through the proxy, which are its own, and which must never be kept."""

import hashlib
import re
import secrets
from collections.abc import Iterable

Headers = list[tuple[bytes, bytes]]

SWITCH, ANSWERED_BY, REASON = "x-nextmove", "x-nextmove-answered-by", "x-nextmove-reason"
_HOP_BY_HOP = b"connection keep-alive proxy-authenticate proxy-authorization te trailer transfer-encoding upgrade"
_CREDENTIAL = re.compile("auth|key|token|secret|cookie|signature|password|credential|jwt")
_CALLER = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
_SALT = secrets.token_bytes(16)
_UNSAFE = re.compile("[^ -~]")
_LONGEST_REASON = 200


def passed_on(headers: Iterable[tuple[bytes, bytes]], *dropped: bytes) -> Headers:
    """With no list of allowed names: a provider may need any, as Claude's subscriptions need `anthropic-beta`."""
    lowered = [(name.lower(), value) for name, value in headers]
    named = (part.strip().lower() for name, value in lowered if name == b"connection" for part in value.split(b","))
    unwanted = {*_HOP_BY_HOP.split(), *named, *dropped}
    return [(name, value) for name, value in lowered if name not in unwanted and not name.startswith(SWITCH.encode())]


def marks(by_upstream: bool, reason: str) -> Headers:
    """A reason may quote a name from the request."""
    said = _UNSAFE.sub("?", reason[:_LONGEST_REASON]).strip()
    return [(ANSWERED_BY.encode(), b"upstream" if by_upstream else b"nextmove"), (REASON.encode(), said.encode())]


def without_credentials(headers: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if not _CREDENTIAL.search(name)}


def caller_of(headers: dict[str, str]) -> str:
    """The same for one credential while this process lives, and of no use outside it."""
    credential = "\n".join(headers.get(name, "") for name in _CALLER)
    return hashlib.blake2b(credential.encode(), key=_SALT, digest_size=12).hexdigest()
