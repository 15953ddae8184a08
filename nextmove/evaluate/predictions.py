"""Logits beside what the agent did, and the figures that they give at some temperatures."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from nextmove.console import progress as shown_progress
from nextmove.conversation.states import State, through_router
from nextmove.data.episodes import Episode
from nextmove.model.arrays import Floats, sigmoid, softmax
from nextmove.model.folder import Temperatures
from nextmove.model.scorer import Scoring, options_of


class Prediction(NamedTuple):
    task: str
    choice: Floats  # [options]
    action: int
    done_logit: float
    done: bool


def progress(episodes: Iterable[Episode], title: str, total: int, shown: bool = True) -> Iterator[Episode]:
    """The successful episodes, behind a progress bar."""
    bar = shown_progress(episodes, title, total, "episode", shown)
    return (episode for episode in bar if episode.successful)


def predict(scoring: Scoring, episode: Episode, as_router: bool = False) -> Iterator[Prediction]:
    """Replay an episode through the runtime that serves."""
    options = options_of(episode.tools)
    names = [name for name, _ in options]
    for position, action, done in episode.decisions():
        events = episode.events[:position]
        state = through_router(events) if as_router else State(events)
        logits = scoring(state._replace(tools=episode.tools), options)
        yield Prediction(episode.task, logits.choice, names.index(action), logits.done, done)


def choice_columns(predictions: Sequence[Prediction], temperatures: Temperatures) -> tuple[list[float], list[bool]]:
    """The top probability, and whether the top option was the logged one."""
    tops = [float(softmax(each.choice / temperatures.choice).max()) for each in predictions]
    return tops, [int(each.choice.argmax()) == each.action for each in predictions]


def done_columns(predictions: Sequence[Prediction], temperatures: Temperatures) -> tuple[list[float], list[bool]]:
    """The probability of being done, and the truth."""
    return [sigmoid(each.done_logit / temperatures.done) for each in predictions], [each.done for each in predictions]
