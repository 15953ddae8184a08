"""`nextmove proxy`."""

import os
from pathlib import Path

from nextmove.cli import flags, learning
from nextmove.cli.parser import Arguments, Commands, Parser, add_command
from nextmove.conversation.apis.repairs import PROVIDERS
from nextmove.serve.proxy.settings import ProxySettings


def add(commands: Commands) -> None:
    summary = "stand at an agent's base URL: make the calls that the gate is sure of, and forward the rest"
    parser = add_command(commands, "proxy", _proxy, summary, flags.any_model, upstream_flags)
    add, usual = parser.add_argument, ProxySettings("")
    add("--tools", metavar="FILE", type=Path, action="append", help="says which tools only read; repeat for several")
    add("--allow-writes", action="store_true", help="make writes too, if the model has a --write-risk")
    about = "shadow tries the model and never answers, and off only meters (default: %(default)s)"
    add("--mode", choices=("on", "shadow", "off"), default=usual.mode, help=about)
    add("--host", default=usual.host, help="default: %(default)s")
    add("--port", type=flags.between(int, 0, 65535), default=usual.port, help="default: 8080; 0 takes a free one")
    add("--api-key", metavar="KEY", help="require this key for the routes under /nextmove/")
    about = "forward a request that the gate has not decided by then (default: %(default)s)"
    add("--timeout", metavar="SECONDS", type=flags.between(float, 0.001, 600), default=usual.timeout, help=about)
    about = "forward a larger request unread (default: %(default)s)"
    add("--max-body", metavar="MIB", type=flags.between(int, 1, 1024), default=usual.max_body >> 20, help=about)
    learning.add_flags(parser)
    parser.read_environment()


def upstream_flags(parser: Parser) -> None:
    parser.add_argument("--upstream", metavar="URL", required=True, help="what the client's base URL was")
    about = "whose rules an inserted turn must meet (default: by upstream's host, or else the LLM's name)"
    parser.add_argument("--provider", choices=PROVIDERS, help=about)


def _proxy(arguments: Arguments) -> None:
    from nextmove.serve.proxy.run import run_proxy

    key = os.environ.get("NEXTMOVE_API_KEY") if arguments.api_key is None else arguments.api_key
    same = {name: getattr(arguments, name) for name in ("upstream", "host", "port", "mode", "timeout", "provider")}
    settings = ProxySettings(max_body=arguments.max_body << 20, key=key, **same)
    run_proxy(settings, lambda: learning.open_steward(arguments))
