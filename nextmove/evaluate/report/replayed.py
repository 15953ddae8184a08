"""What the model and its gate made of each logged decision."""

from collections import defaultdict
from collections.abc import Iterator

from nextmove.evaluate.report.bills import Bills
from nextmove.evaluate.report.timelines import TOP, Row, Ruling, Timeline, parts, text_of
from nextmove.evaluate.run import Replayed
from nextmove.model.arrays import sigmoid, softmax
from nextmove.model.folder import Manifest
from nextmove.model.scorer import options_of


class Replay:
    """Gathers the episodes as `evaluate` goes through them."""

    def __init__(self) -> None:
        self.timelines: list[Timeline] = []
        self.guesses: dict[str, list[tuple[float, bool]]] = defaultdict(list)
        self.writes: set[str] = set()
        self.reads: set[str] = set()
        self.manifest: Manifest | None = None
        self.bills = Bills()
        self.episodes = self.unfair = 0

    def add(self, replayed: Replayed) -> None:
        episode, self.manifest = replayed.episode, replayed.manifest
        self.episodes += bool(replayed.predictions)
        self.timelines += parts(self.episodes, episode.id, list(_rows(replayed)))
        self.bills.add(replayed.saving_at)
        for tool in episode.tools:
            (self.reads if tool.read_only else self.writes).add(tool.name)
        self.unfair += sum(decision.position in episode.unsampled for decision in episode.decisions())
        for name, rows in replayed.guesses.items():
            self.guesses[name] += rows


def _rows(replayed: Replayed) -> Iterator[Row]:
    events, temperatures = replayed.episode.events, replayed.manifest.temperatures
    names = [name for name, _ in options_of(replayed.episode.tools)]
    steps = {turn.position + order: step for turn in replayed.turns for order, step in enumerate(turn.steps)}
    for (position, action, _), prediction in zip(replayed.episode.decisions(), replayed.predictions, strict=True):
        shares, step = softmax(prediction.choice / temperatures.choice), steps.get(position)
        yield Row(
            top=[(names[place], float(shares[place])) for place in (-prediction.choice).argsort(kind="stable")[:TOP]],
            done=sigmoid(prediction.done_logit / temperatures.done),
            gate=Ruling.of(step.result, step.right) if step else None,
            actions=[action],
            text=text_of(events, position, [events[position]], step.result if step else {}),
            joined=position in replayed.episode.joined,
        )
