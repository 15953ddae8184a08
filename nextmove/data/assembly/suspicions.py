"""Signs that a log was misread, whichever framework wrote it. Each is noted with the first place that shows it."""

from collections import OrderedDict
from collections.abc import Iterable

from nextmove.data.assembly.joining import remember
from nextmove.data.assembly.notes import Notes
from nextmove.data.assembly.segments import Segment
from nextmove.data.assembly.tool_spans import ToolRun

_LOST_CALLS = (
    "tools that a trace shows to have run, though no call to them was read. The agent may call them in code or in "
    "prose, or its framework may log calls in a form that we do not read. Check an episode with `inspect --show`."
)
_PREFIXES = (
    "episodes that are the start of another, so that their steps count twice. If they are one conversation, give its "
    "records one session id, or none."
)
_MOST_STEPS = 200_000


def note_lost_calls(runs: Iterable[ToolRun], segments: Iterable[Segment], notes: Notes) -> None:
    """By their number, as a span's name need not be the tool's, or where both name and arguments are no call's.

    Like runs count once, as tracers may repeat them.
    """
    calls = {(event.tool, event.arguments) for each in segments for event in each.events if event.kind == "call"}
    distinct = [*{(run.name, run.arguments): run for run in runs}.values()]
    names, given = {tool for tool, _ in calls}, {arguments for _, arguments in calls}
    unnamed = [run for run in distinct if not any(tool in run.name for tool in names)]
    unlike = [run for run in distinct if run.arguments not in given]
    strangers = [run for run in unnamed if run.arguments not in given and run.arguments != "{}"]
    if (lost := max(len(distinct) - len(calls), len(strangers))) > 0:
        first = (strangers or unnamed or unlike or distinct[-1:])[0]
        notes.add(_LOST_CALLS, f"{first.name} in {first.where}", lost)


class Prefixes:
    """Finds episodes that start with all of another, in either order, among the latest steps."""

    def __init__(self, notes: Notes) -> None:
        self._notes = notes
        self._ends: OrderedDict[int, tuple[str, str]] = OrderedDict()
        self._passed: OrderedDict[int, tuple[str, str]] = OrderedDict()

    def add(self, segment: Segment) -> None:
        """Whole episodes may open alike. One that has a reward is whole, and so is one of talk alone."""
        about = segment.about
        if about.is_whole or (about.reward is not None and not about.is_call) or not (keys := _step_keys(segment)):
            return
        place = (about.session, segment.origin.where)
        for key in keys[:-1]:
            self._compare(self._ends.pop(key, None), place)
            remember(self._passed, key, place, _MOST_STEPS)
        if any(event.kind == "call" for event in segment.events) or (about.is_call and len(keys) > 1):
            if keys[-1] in self._passed:
                self._compare(place, self._passed[keys[-1]])
            else:
                remember(self._ends, keys[-1], place, _MOST_STEPS)

    def _compare(self, shorter: tuple[str, str] | None, longer: tuple[str, str]) -> None:
        """Within a session, steps that are repeated are known for copies."""
        if shorter and not (shorter[0] and shorter[0] == longer[0]):
            self._notes.add(_PREFIXES, f"{shorter[1]} starts {longer[1]}")


def _step_keys(segment: Segment) -> list[int]:
    """For the end of each turn, a hash of all that was said and called up to there."""
    keys, key = [], 0
    for position, (kind, text, tool, arguments) in enumerate(segment.events):
        if kind in ("user", "reply", "call"):
            key = hash((key, tool, arguments if kind == "call" else text))
            keys += [key] if kind != "user" and position + 1 not in segment.joined else []
    return keys
