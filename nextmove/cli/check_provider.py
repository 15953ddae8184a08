"""`nextmove check-provider`."""

import argparse
import asyncio
import os
import sys
from contextlib import suppress
from typing import Any

from nextmove.cli.parser import Arguments, Commands, add_command
from nextmove.cli.proxy import upstream_flags
from nextmove.console import printable
from nextmove.conversation.apis import APIS, MESSAGES
from nextmove.conversation.json_values import parse_json
from nextmove.errors import NextmoveError

_APIS = {api.name: api for api in APIS}
_MARKS = {True: "ok", False: "FAILED", None: "not tried"}


def add(commands: Commands) -> None:
    summary = "send your provider three short requests, to see that it takes the proxy's inserted turns"
    add = add_command(commands, "check-provider", _check, summary, upstream_flags).add_argument
    add("--model", metavar="NAME", required=True, help="the LLM that your agent uses")
    add("--api", choices=_APIS, default="chat", help="default: %(default)s")
    about = "the environment variable that holds your key (default: OPENAI_API_KEY, or ANTHROPIC_API_KEY for messages)"
    add("--key-variable", metavar="NAME", help=about)
    add("--settings", metavar="JSON", type=_object, default={}, help="further fields of each request, such as thinking")


def _check(arguments: Arguments) -> None:
    from nextmove.serve.proxy.checking import Check, findings

    api = _APIS[arguments.api]
    variable = arguments.key_variable or ("ANTHROPIC_API_KEY" if api is MESSAGES else "OPENAI_API_KEY")
    if not (key := os.environ.get(variable, "").strip()) or not key.isprintable():
        raise NextmoveError("The key's variable is not set, or holds no key. See --key-variable.")
    check = Check(api, arguments.upstream, arguments.model, key, arguments.settings, arguments.provider)

    async def report() -> list[bool | None]:
        results = []
        async for finding in findings(check):
            print(printable(f"{_MARKS[finding.passed]}: {finding.step}: {finding.detail}"), flush=True)
            results.append(finding.passed)
        return results

    control, *inserted = asyncio.run(report())
    if not control:
        sys.exit("The provider refused a request with nothing inserted. Check the key, --model, --api and --upstream.")
    if False in inserted:
        sys.exit("The provider refused an inserted turn. Try --provider, and until this passes use --mode shadow.")
    if True not in inserted:
        sys.exit("No turn was inserted, so with these settings the proxy would save nothing.")
    print("The provider takes inserted turns.")


def _object(text: str) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(value := parse_json(text), dict) and not value.get("stream"):
            return value
    raise argparse.ArgumentTypeError("should be a JSON object, without `stream`")
