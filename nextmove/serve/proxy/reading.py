"""From a request's bytes to what the gate reads, and to what goes upstream."""

from typing import NamedTuple

from nextmove.conversation.apis import RESPONSES
from nextmove.conversation.apis.api import Api, encoded
from nextmove.conversation.apis.stored import StoredResponses
from nextmove.conversation.json_values import check_nesting, parse_json
from nextmove.gate.insertion import Request
from nextmove.serve.body import MAX_VALUES, decompress
from nextmove.serve.proxy.settings import ProxySettings

_COMPRESSED = ("gzip", "x-gzip", "zstd")


class Read(NamedTuple):
    request: Request
    rewritten: bytes | None  # uncompressed. None sends the caller's own bytes.
    size: int


def read_request(
    api: Api, raw: bytes, encoding: str, caller: str, settings: ProxySettings, stored: StoredResponses
) -> Read | None:
    """None for a body that cannot be read, which is then upstream's to judge."""
    try:
        plain = decompress(raw, encoding, settings.max_body) if encoding in _COMPRESSED else raw
        if sum(map(plain.count, b",[{")) > MAX_VALUES or not isinstance(body := parse_json(plain), dict):
            return None
        check_nesting(body)
        whole = stored.spelled_out(caller, body) if api is RESPONSES else None
        request = Request(api, whole or body, settings.upstream, settings.provider)
        changed = request.repaired or whole
        request.obstacle  # noqa: B018 (read now, so that a large one is read off the event loop)
        rewritten = encoded(changed) if changed else None
    except Exception:  # whatever it is, upstream may well take the request
        return None
    return Read(request, rewritten, len(plain))
