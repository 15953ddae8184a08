"""`nextmove evaluate`."""

import json
from functools import partial
from pathlib import Path

from nextmove.cli import flags
from nextmove.cli.parser import Arguments, Commands, add_command
from nextmove.errors import NextmoveError
from nextmove.model.hub import located


def add(commands: Commands) -> None:
    summary = "score a model, and replay its gate"
    parser = add_command(
        commands, "evaluate", _evaluate, summary, flags.model, flags.logs, flags.reading, flags.as_json, flags.device
    )
    parser.add_argument("--tau", type=flags.between(float, 0, 1), help="replay the gate at this fixed threshold")
    flags.prices(parser)
    parser.add_argument("--report", metavar="FILE", type=Path, help="also write the results as one HTML page")
    parser.add_argument("--no-examples", action="store_true", help="leave the logs' text and ids out of that page")


def _evaluate(arguments: Arguments) -> None:
    arguments.model = located(arguments.model)
    if arguments.report:
        from nextmove.evaluate.report.destination import check_destination

        inputs = [arguments.model, *arguments.logs, *(arguments.tools or ()), arguments.outcomes]
        check_destination(arguments.report, inputs)
    elif arguments.no_examples:
        raise NextmoveError("--no-examples applies to the page. Add --report FILE.")
    from nextmove.cli.figures import print_evaluation
    from nextmove.cli.labelled import print_answered
    from nextmove.evaluate.run import evaluate
    from nextmove.labelled.evaluate import evaluate_rows
    from nextmove.labelled.rows import separate

    prices = flags.given_prices(arguments)
    logs, lessons = separate(arguments.logs)
    given = (arguments.tools, arguments.device, arguments.tau, prices, flags.reading_options(arguments))
    on_logs = partial(evaluate, arguments.model, logs, *given)
    if arguments.report:
        from nextmove.evaluate.report.run import ReportRequest, write_report

        shown = (not arguments.no_examples, arguments.tau)
        request = ReportRequest(arguments.report, logs, *shown, bool(lessons), arguments.skip_bad)
        report = write_report(request, on_logs)
    else:
        report = on_logs() if logs else {}
    report |= evaluate_rows(arguments.model, lessons, arguments.device) if lessons else {}
    if arguments.json:
        print(json.dumps(report))
        return
    print_answered(report.get("questions", ()))
    if "decisions" in report:
        print_evaluation(report)
