"""`nextmove forget`."""

import json
from pathlib import Path
from typing import Any

from nextmove.cli import flags
from nextmove.cli.parser import Arguments, Commands, add_command
from nextmove.data.decision_log.lines import is_decision_log
from nextmove.errors import NextmoveError


def add(commands: Commands) -> None:
    summary = "remove a session or an episode from decision logs, or from a proxy's folder"
    parser = add_command(commands, "forget", _forget, summary, flags.as_json)
    parser.add_argument(
        "logs", type=Path, nargs="+", metavar="LOG", help="a decision log, a folder of them, or that of --learn"
    )
    repeated: dict[str, Any] = {"action": "append", "default": [], "metavar": "ID"}
    parser.add_argument("--session", help="as it was given to the gate; repeat it for several", **repeated)
    parser.add_argument("--episode", help="as `inspect --json` lists it, or the id of one of its steps", **repeated)


def _forget(arguments: Arguments) -> None:
    from nextmove.data.decision_log.forgetting import forget
    from nextmove.serve.proxy.learning.ledger import database, episodes

    if not (names := [*arguments.session, *arguments.episode]):
        raise NextmoveError("Say what to forget, with --session or --episode.")
    folders = [path for path in arguments.logs if (path / database.LEDGER).is_file()]
    logs = {log.resolve(): log for path in arguments.logs if path not in folders for log in _decision_logs(path)}
    gone = forget([*logs.values()], arguments.session, arguments.episode)
    recorded = {name: sum(episodes.forget(folder, [name]) for folder in folders) for name in names}
    unmatched = [name for name in gone.unmatched if not recorded[name]]
    if arguments.json:
        print(json.dumps(gone._asdict() | {"proxy_episodes": sum(recorded.values()), "unmatched": unmatched}))
    if logs and not arguments.json:
        print(f"Removed decisions: {gone.decisions}, outcomes: {gone.outcomes}, torn lines: {gone.torn_lines}.")
    if folders and not arguments.json:
        print(f"Removed episodes of the proxy: {sum(recorded.values())}.")
    if unmatched:
        lister = "status --episodes" if folders else "inspect --json"
        raise NextmoveError(f"Nothing is named {', '.join(map(repr, unmatched))}. `{lister}` lists the names.")


def _decision_logs(path: Path) -> list[Path]:
    """By their content, as a rotated log may have any name."""
    files = sorted(file for file in path.rglob("*") if not file.name.startswith(".")) if path.is_dir() else [path]
    logs = [file for file in files if file.is_file() and is_decision_log(file)]
    if not logs and (path.is_dir() or path.stat().st_size):
        raise NextmoveError(
            f"{path}: no decision log. Remove an episode from other logs with the tool that wrote them."
        )
    return logs
