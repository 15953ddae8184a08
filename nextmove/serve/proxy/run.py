"""Start the proxy: take the port, open the steward, and only then listen."""

import logging
import signal
import sys
from collections.abc import Callable

import uvicorn

from nextmove.errors import NextmoveError
from nextmove.model.arrays import one_blas_thread
from nextmove.serve.listening import BACKLOG, bound, check_key, server_config, url_of
from nextmove.serve.proxy.app import create_app
from nextmove.serve.proxy.seam import Steward
from nextmove.serve.proxy.settings import ProxySettings
from nextmove.serve.proxy.upstream import base_url

logger = logging.getLogger("nextmove")

_LOCAL = ("localhost", "127.0.0.1", "0.0.0.0")
_DRAIN_SECONDS = 600  # as long as the SDKs wait for a reply


def run_proxy(settings: ProxySettings, open_steward: Callable[[], Steward]) -> None:
    """Serve until SIGTERM, and then until the open streams have ended."""
    upstream = base_url(settings.upstream).with_query(None)  # which may hold a key
    if upstream.port == settings.port and upstream.host in (_LOCAL if settings.host in _LOCAL else [settings.host]):
        raise NextmoveError("--upstream is the proxy's own address. Give what the client's base URL was before.")
    check_key(settings.key)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # uvicorn raises it again when it has drained
    sys.setswitchinterval(0.0005)  # or a streamed chunk could wait 5 ms for the model's thread
    with bound(settings.host, settings.port) as listener, one_blas_thread():
        config = proxy_config(settings, open_steward())
        listener.listen(BACKLOG)
        logger.info("Serving a proxy for %s at %s", upstream, url_of(listener))
        uvicorn.Server(config).run([listener])


def proxy_config(settings: ProxySettings, steward: Steward) -> uvicorn.Config:
    # Upstream's own `date` and `server` reach the client.
    return server_config(
        create_app(settings, steward), _DRAIN_SECONDS, lifespan="on", date_header=False, server_header=False
    )
