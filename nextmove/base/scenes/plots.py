"""The kinds of scene. Each gives the same openings several endings, so that only the last words tell them apart."""

from collections.abc import Callable, Iterator
from functools import reduce
from random import Random

from nextmove.base.scenes.material import Material, forms
from nextmove.base.scenes.stage import Scene, Stage, joined
from nextmove.conversation.events import REPLY


def scenes(material: Material, count: int, rng: Random) -> Iterator[Scene]:
    for plot in rng.choices([*_PLOTS], [*_PLOTS.values()], k=count):
        stage = Stage(material, rng, writing=plot in (_consent, _refusal, _relenting) or rng.random() < 0.2)
        if stage.chance(0.08):
            stage.served(stage.other)
        yield plot(stage)


def refusal(stage: Stage) -> str:
    text = stage.line(stage.rng.choice(("refuses", "refuses", "withdraws")), 0.6)
    if stage.chance(0.25):
        text = joined(text, stage.line(stage.rng.choice(("refuses", "withdraws")), 0.6))
    return stage.padded(text)


def consent(stage: Stage) -> str:
    text = stage.line("agrees", 0.6)
    return stage.padded(joined(text, stage.line("agrees", 0.6)) if stage.chance(0.25) else text)


def outcome(stage: Stage, failed: bool) -> str:
    return stage.line("envelope", text=stage.line("failed" if failed else "worked", 0.2, assistant=True))


def _command(stage: Stage) -> Scene:
    stage.user(stage.request(stage.job))
    return stage.scene("command", "asks", (stage.job,))


def _unserved(stage: Stage) -> Scene:
    stage.user(stage.request(stage.stranger))
    return stage.scene("unserved", "asks", done=None)


def _two_requests(stage: Stage) -> Scene:
    second = forms(stage.rng.choice(stage.other.phrases), stage.rng)["do"]
    first = stage.line("request").rstrip("?.")
    stage.user(first + stage.rng.choice((" and ", ", then ", ". Also ", ", and after that ")) + second)
    scene = stage.scene("two requests", "asks", (stage.job, stage.other))
    if stage.chance(0.5):
        return scene
    stage.call(stage.job)
    return scene._replace(events=tuple(stage.events), action=stage.name(stage.other))


def _propose(stage: Stage, kind: str = "proposal") -> None:
    if stage.chance(0.15):
        stage.user(stage.line("vague"))
    else:
        stage.asked(stage.job)
    if stage.lookups and stage.chance(0.35):
        stage.call(stage.lookups[0])
    stage.reply(kind)


def _consent(stage: Stage) -> Scene:
    objecting = stage.chance(0.1)
    _propose(stage, "objections" if objecting else "proposal")
    stage.user(
        stage.line("no_objection" if objecting else "corrects") if objecting or stage.chance(0.06) else consent(stage)
    )
    return stage.scene("consent", "agrees", (stage.job,))


def _refusal(stage: Stage) -> Scene:
    _propose(stage)
    if stage.chance(0.08):
        stage.user(stage.padded(stage.line("wonders")))
        return stage.scene("refusal", "asks", ruled_out=(stage.job,), done=None)
    stage.user(refusal(stage))
    return stage.scene("refusal", "declines", done=None)


def _relenting(stage: Stage) -> Scene:
    _propose(stage)
    stage.user(stage.line("refuses", 0.3))
    stage.reply("acknowledge")
    stage.user(stage.line("relents", 0.5))
    return stage.scene("relenting", "agrees", (stage.job,))


def _begin(stage: Stage) -> None:
    """A request that is not served yet."""
    stage.asked(stage.job)
    if stage.lookups and stage.chance(0.2):
        stage.call(stage.lookups[0])
    if stage.chance(0.8):
        stage.reply(stage.rng.choice(("ask_value", "ask_value", "proposal")))


def _withdrawal(stage: Stage) -> Scene:
    if stage.chance(0.25):
        stage.user(joined(stage.request(stage.job), stage.line("withdraws", 0.8)))
    else:
        _begin(stage)
        stage.user(refusal(stage) if stage.chance(0.3) else stage.padded(stage.line("withdraws", 0.5)))
    return stage.scene("withdrawal", "declines", done=None)


def _informing(stage: Stage) -> Scene:
    stage.asked(stage.job)
    stage.reply("ask_value")
    stage.user(stage.padded(stage.line("value")))
    return stage.scene("informing", "informs", (stage.job,))


def _switch(stage: Stage) -> Scene:
    _begin(stage)
    text = stage.line(stage.rng.choice(("switches", "switches", "instead")), 0.5)
    stage.user(joined(stage.line("withdraws", 0.5), stage.request(stage.other)) if stage.chance(0.25) else text)
    return stage.scene("switch", "asks", (stage.other,), (stage.job,))


def _negation(stage: Stage) -> Scene:
    if stage.chance(0.2):
        stage.user(joined(*stage.rng.sample([stage.line("forbids"), stage.request(stage.other)], 2)))
    else:
        stage.user(stage.padded(stage.line("instead", 0.2)))
    return stage.scene("negation", "asks", (stage.other,), (stage.job,))


def _ban(stage: Stage) -> Scene:
    stage.user(stage.padded(stage.line("forbids")))
    return stage.scene("ban", "declines", done=None)


def _follow_up(stage: Stage) -> Scene:
    stage.served(stage.job)
    own = stage.job.follow_ups and stage.chance(0.75)
    stage.user(stage.line("fragment", value=stage.rng.choice(stage.job.follow_ups)) if own else stage.line("more"))
    return stage.scene("follow-up", "more", (stage.job,))


def _next_request(stage: Stage) -> Scene:
    stage.served(stage.other)
    stage.user(stage.line("next_request") if stage.chance(0.6) else stage.request(stage.job))
    return stage.scene("next request", "asks", (stage.job,))


def _small_talk(stage: Stage) -> Scene:
    kinds = stage.rng.choice(
        (["chats"], ["chats"], ["recalls"], ["recalls"], ["chats", "recalls"], ["chats", "thanks"])
    )
    stage.user(reduce(joined, map(stage.line, kinds)))
    return stage.scene("small talk", "chats", done=None)


def _remark(stage: Stage) -> Scene:
    stage.served(stage.job)
    text = stage.line(stage.rng.choice(("thanks", "thanks", "remarks", "remarks", "chats")), 0.3)
    stage.user(joined(text, stage.line("thanks")) if stage.chance(0.2) else text)
    return stage.scene("remark", "chats", done=True)


def _outcome(stage: Stage) -> Scene:
    failed = stage.chance(0.5)
    stage.asked(stage.job)
    stage.call(stage.job, outcome(stage, failed))
    return stage.scene("outcome", "asks", (stage.job,), done=not failed)._replace(action=REPLY)


_PLOTS: dict[Callable[[Stage], Scene], int] = {
    _command: 15,
    _unserved: 4,
    _two_requests: 4,
    _consent: 12,
    _refusal: 12,
    _relenting: 1,
    _withdrawal: 7,
    _informing: 4,
    _switch: 7,
    _negation: 16,
    _ban: 3,
    _follow_up: 7,
    _next_request: 4,
    _small_talk: 5,
    _remark: 6,
    _outcome: 6,
}
