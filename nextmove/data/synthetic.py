"""A small synthetic log of a library's help desk, for the speed benchmarks, the examples and the tests."""

import random
from pathlib import Path
from typing import Any

from nextmove.conversation.contents import as_text
from nextmove.conversation.events import Event, Tool
from nextmove.data.episodes import Episode
from nextmove.data.writing import episode_line


def _tool(name: str, description: str, *arguments: str, read_only: bool = False) -> Tool:
    properties = {argument: {"type": "string"} for argument in arguments}
    return Tool(name, description, {"type": "object", "properties": properties, "required": [*arguments]}, read_only)


TOOLS = (
    _tool("find_member", "Look up a library member by card number.", "card", read_only=True),
    _tool("search_catalog", "Find a book by title and see whether a copy is on the shelf.", "title", read_only=True),
    _tool("list_loans", "List the books that a member has borrowed, with due dates.", "member", read_only=True),
    _tool("borrow_book", "Lend an available book to a member.", "member", "title"),
    _tool("place_hold", "Put a member in the queue for a book that is out.", "member", "title"),
    _tool("renew_loan", "Extend the due date of a member's loan.", "member", "title"),
)

_POLICY = "You run a library's help desk. Identify the member, and look things up before you change them."
_TITLES = ("Middlemarch", "Dracula", "Emma", "Moby-Dick", "Frankenstein", "Walden", "Jane Eyre", "Don Quixote")
_GREETINGS = ("", "Hi! ", "Hello. ", "Good morning. ", "Quick question. ")
_REQUESTS = {
    "borrow": ("Could I borrow {}?", "I'd like to take out {}.", "Please check out {} for me.", "Lend me {}, please."),
    "renew": ("Please renew {}.", "I need more time with {}.", "Can I keep {} longer?", "Extend my loan of {}."),
    "loans": ("When is {} due?", "Do I still have {} out?", "By when must I return {}?", "Is my copy of {} late?"),
}
_CARDS = ("My card number is {}.", "Card {}.", "My library card says {}.")
_QUESTIONS = ("What is your card number?", "May I have your library card number?", "Which card is this for?")
_NOISE = 0.08  # how often the agent makes a lookup that it does not need
_FAILURES = 0.12  # how often it stops before the work is done


def write_synthetic_log(path: Path, tasks: int, seed: int) -> None:
    """Write two runs of each task as JSONL in OpenAI chat form. Logs with different seeds share no task id."""
    rng = random.Random(seed)
    with path.open("w", encoding="utf-8") as file:
        for number in range(tasks):
            task = f"synthetic-{seed}-{number}"
            for run in range(2):
                events, reward = _run(random.Random(task), rng)
                file.write(episode_line(Episode(f"{task}-{run}", task, (*events,), TOOLS, reward == 1), synthetic=True))


def _run(task: random.Random, agent: random.Random) -> tuple[list[Event], int]:
    """`task` draws what the runs of one task share, and `agent` what differs between them."""
    intent, title = task.choice([*_REQUESTS]), task.choice(_TITLES)
    card, member = str(task.randrange(10_000, 100_000)), f"m{task.randrange(1000)}"
    on_shelf, due = task.random() < 0.5, f"{task.randint(1, 28)} May"
    request = task.choice(_GREETINGS) + task.choice(_REQUESTS[intent]).format(title)
    card_text = task.choice(_CARDS).format(card)

    events = [Event("system", _POLICY)]
    if task.random() < 0.5:
        events.append(Event("user", f"{request} {card_text}"))
    else:
        events += [Event("user", request), Event("reply", agent.choice(_QUESTIONS)), Event("user", card_text)]
    events.append(_call("find_member", {"member": member, "standing": "good"}, card=card))

    search = _call("search_catalog", {"title": title, "status": "on the shelf" if on_shelf else "lent"}, title=title)
    loans = _call("list_loans", [] if intent == "borrow" else [{"title": title, "due": due}], member=member)
    if agent.random() < _NOISE:
        events.append(loans if intent == "borrow" else search)
    if agent.random() < _FAILURES:
        return [*events, Event("reply", "Sorry, I cannot help with that today.")], 0
    events.append(search if intent == "borrow" else loans)

    if intent == "loans":
        return [*events, Event("reply", f"{title} is due on {due}.")], 1
    if intent == "renew":
        tool, outcome = "renew_loan", "renewed for three weeks"
    else:
        tool, outcome = ("borrow_book", "lent to you") if on_shelf else ("place_hold", "on hold for you")
    events.append(_call(tool, {"ok": True, "status": outcome}, member=member, title=title))
    return [*events, Event("reply", f"{title} is {outcome}.")], 1


def _call(tool: str, result: Any, **arguments: str) -> Event:
    return Event("call", as_text(result), tool, as_text(arguments))
