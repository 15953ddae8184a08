"""The one place that the proxy sends requests to."""

import logging
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

import aiohttp
from yarl import URL

from nextmove.conversation.apis import APIS
from nextmove.errors import NextmoveError
from nextmove.serve.proxy.headers import Headers, passed_on

logger = logging.getLogger("nextmove")

_VERSIONS = re.compile(r"(?:/v1(?=/|$))*")
_CONNECT_SECONDS = 10  # after that there is no limit: the client has its own, and its hang-up is passed on
_LONGEST_HEADER = 64 << 10
_ANY_VERSION = re.compile(r"/v\d")


class Outgoing(NamedTuple):
    method: str
    path: str  # as the client wrote it
    query: str
    headers: Headers
    body: bytes | AsyncIterator[bytes]


def route_of(path: str) -> str:
    """A path without its version. Anthropic's clients add `/v1` to a base URL, and OpenAI's expect it there."""
    return _VERSIONS.sub("", path, count=1)


def base_url(text: str) -> URL:
    try:
        base = URL(text)
    except ValueError:
        base = URL()
    if base.scheme not in ("http", "https") or not base.host:
        raise NextmoveError("--upstream is not an http or https URL. Give what the client's base URL was.")
    if base.user or base.password:
        raise NextmoveError("--upstream has a user name or password. Leave it out: each client sends its own key.")
    if route := next((api.path for api in APIS if base.path.rstrip("/").endswith(api.path)), None):
        raise NextmoveError(f"--upstream ends in {route}, which the client adds. Give only its base URL.")
    return base


class Upstream:
    def __init__(self, url: str) -> None:
        self._base, self._has_hinted = base_url(url), False

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(connect=_CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),  # or one caller would be sent another's cookies
            skip_auto_headers=("Accept", "Content-Type", "User-Agent"),
            max_field_size=_LONGEST_HEADER,
        ) as self._session:
            yield

    async def send(self, request: Outgoing) -> aiohttp.ClientResponse:
        """Gives the response once its headers have come. A redirect is the client's to follow."""
        counted = (b"content-length",) if isinstance(request.body, bytes) else ()
        headers = passed_on(request.headers, b"host", b"accept-encoding", b"expect", *counted)
        headers.append((b"accept-encoding", b"identity"))  # compression would hold a stream's events back
        return await self._session.request(
            request.method,
            self.target(request),
            headers=[(name.decode(), value.decode(errors="replace")) for name, value in headers],
            data=request.body or None,
            allow_redirects=False,
        )

    def hint(self, request: Outgoing, status: int) -> str:
        """Some base URLs have no version, so only a 404 can tell that one was left out. It is logged once."""
        if status != 404 or _ANY_VERSION.search(self.target(request).raw_path):
            return ""
        hint = "--upstream may lack its /v1: upstream gave 404 for a path with no version"
        if not self._has_hinted:
            self._has_hinted = True
            logger.warning("%s. Give exactly what the client's base URL was.", hint)
        return hint

    def target(self, request: Outgoing) -> URL:
        """Where the client would have sent it. Only the path and the query are the request's."""
        base, route = self._base.raw_path.rstrip("/"), route_of(request.path)
        is_anthropic = route.startswith("/messages") or any(name == b"anthropic-version" for name, _ in request.headers)
        version = "/v1" if is_anthropic and route != request.path and not base.endswith("/v1") else ""
        return URL.build(
            scheme=self._base.scheme,
            authority=self._base.raw_authority,
            path=base + version + route,
            query_string="&".join(filter(None, [self._base.raw_query_string, request.query])),
            encoded=True,
        )
