"""`evaluate --report`: the evaluation, watched, and then its page."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from nextmove.data.decision_log.lines import is_decision_log
from nextmove.data.files.containers import find_files
from nextmove.errors import NextmoveError
from nextmove.evaluate.report.destination import save
from nextmove.evaluate.report.live import Live
from nextmove.evaluate.report.page import render
from nextmove.evaluate.report.replayed import Replay

logger = logging.getLogger("nextmove")


class ReportRequest(NamedTuple):
    target: Path
    logs: Sequence[Path]
    examples: bool = True
    tau: float | None = None
    has_rows: bool = False  # labelled rows were given too
    skip_bad: bool = False


def write_report(request: ReportRequest, evaluate: Callable[..., dict[str, Any]]) -> dict[str, Any]:
    """Gives what `evaluate` gave, or nothing for decision logs that hold only the gate's own steps."""
    if not request.logs:
        raise NextmoveError("--report shows an agent's episodes, and these are labelled rows. Add logs, or drop it.")
    if request.has_rows:
        logger.warning("The report covers the logs. The figures of the labelled rows are only printed.")
    files, _ = find_files(request.logs)
    decision_logs = [*filter(is_decision_log, files)]
    live, replay = Live(decision_logs, request.skip_bad), Replay()
    if live.timelines and not live.teaches and decision_logs == files:
        logger.warning("The strong LLM took no whole step here, so the model is not scored. The report shows the log.")
        for kind, count in live.notes.items():
            logger.warning("%s: %d", kind.capitalize(), count)
        report = {}
    else:
        report = evaluate(watch=replay.add)
    sources = [path.name or str(path) for path in request.logs]
    save(request.target, render(report, replay, live, sources, request.examples, request.tau))
    logger.info("Wrote %s.%s", request.target, " It quotes the logs; --no-examples does not." * request.examples)
    return report
