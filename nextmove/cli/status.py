"""`nextmove status`."""

import json
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from nextmove.cli import flags
from nextmove.cli.parser import Arguments, Commands, add_command
from nextmove.console import printable
from nextmove.serve.proxy.learning.status import words
from nextmove.tables import print_table


def add(commands: Commands) -> None:
    parser = add_command(commands, "status", _status, "show what a proxy has learned and saved", flags.as_json)
    parser.add_argument("folder", metavar="FOLDER", type=Path, help="that of `nextmove proxy --learn`")
    parser.add_argument("--episodes", action="store_true", help="list the recorded episodes instead")


def print_status(report: Mapping[str, Any]) -> None:
    if not report["running"]:
        print("No proxy is running on this folder.")
    if not report["agents"]:
        print("No request has come yet. Set the agent's base URL to the proxy's /v1.")
    for agent in report["agents"]:
        print(printable(f"\nAgent {agent['id']}: {words.title(agent)}"))
        facts = [*words.facts(agent)]
        width = max(len(label) for label, _ in facts)
        for label, text in facts:
            print(printable(f"  {label:{width}}  {text}"))
        if agent["holdout"]:
            print_table(*words.holdout_table(agent["holdout"]))
        if agent["latest_calls"]:
            print_table(*words.calls_table(agent["latest_calls"]))


def _status(arguments: Arguments) -> None:
    from nextmove.serve.proxy.learning.ledger.database import Ledger
    from nextmove.serve.proxy.learning.status.report import episodes, report

    with closing(Ledger(arguments.folder)) as ledger:
        found = {"episodes": episodes(ledger)} if arguments.episodes else report(ledger)
    if arguments.json:
        print(json.dumps(found))
    elif arguments.episodes:
        rows = (
            (words.moment(each["at"]), each["name"], each["agent"], each["arm"], str(each["turns"]), each["opening"])
            for each in found["episodes"]
        )
        print_table(
            ("Last seen", "Episode", "Agent", "Arm", "Turns", "Opening"), ([*map(printable, row)] for row in rows)
        )
    else:
        print_status(found)
