"""Reads the logs once, and prints the summary, the JSON or one episode."""

import json
import shutil
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile

from nextmove.cli.inspect.rows import separated
from nextmove.cli.inspect.tally import Tally
from nextmove.cli.inspect.words import episode_json, print_episode, print_summary
from nextmove.data.catalogs import Catalogs, Given
from nextmove.data.reading import Options, Pass, forms_read
from nextmove.data.tool_files import ToolFiles
from nextmove.errors import NextmoveError


def inspect(paths: Sequence[Path], tools: ToolFiles, options: Options, show: str | None, as_json: bool) -> None:
    log_paths, labelled = separated(paths)
    logs, given = Pass(log_paths, options), Given(tools)
    if show is not None:
        _show(logs, given, show, as_json)
        return
    tally = Tally(logs, given)
    # The list waits on disk: it may not fit in memory, and an error must not leave half an object.
    with TemporaryFile("w+", encoding="ascii") as entries:
        for number, entry in enumerate(map(tally.add, logs)):
            if as_json:
                entries.write((", " if number else "") + json.dumps(entry))
        report = tally.report() | {"labelled": labelled}
        if not (report["episode_count"] or report["tool_lists"] or labelled):
            causes = [f"{str(note).rstrip('.')}." for note in logs.notes]
            raise NextmoveError(" ".join([f"{logs.title}: there are no episodes.", *causes, forms_read()]))
        if not as_json:
            print_summary(report)
            return
        logs.notes.report()
        entries.seek(0)
        sys.stdout.write('{"episodes": [')
        shutil.copyfileobj(entries, sys.stdout)
        print("], " + json.dumps(report).removeprefix("{"))


def _show(logs: Pass, given: Given, name: str, as_json: bool) -> None:
    """All the logs are read, as an episode that lists no tools is offered those of the others."""
    catalogs, others, chosen = Catalogs(given), list[str](), None
    for found in logs:
        number = catalogs.add(found.episode)
        if found.episode.id != name:
            others += [repr(found.episode.id)] if len(others) < 3 else []
        elif chosen:
            logs.notes.add("further episodes with this id, which are not shown", name)
        else:
            chosen = found, number
    logs.notes.report()
    if not chosen:
        known = f"The first are {', '.join(others)}; --json lists them all." if others else "There are no episodes."
        raise NextmoveError(f"No episode has the id {name!r}. {known}")
    found, number = chosen
    shown = found._replace(episode=replace(found.episode, tools=catalogs.tools(number, found.episode.events)))
    print(json.dumps(episode_json(shown))) if as_json else print_episode(shown)
