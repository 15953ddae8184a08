"""A model folder's README.md, which the Hugging Face Hub shows as its model card. It holds no text of logs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nextmove.model.hub import HUB_ID

CARD = "README.md"
_MARK = "<!-- nextmove writes this card again whenever the model changes. Remove this line to keep your edits. -->"


def is_users(card: Path) -> bool:
    return card.exists() and not (card.is_file() and _MARK.encode() in card.read_bytes())


def write_card(folder: Path, name: str, stored: Mapping[str, Any]) -> None:
    """`stored` is the manifest, as it is written."""
    if is_users(folder / CARD):
        return
    base = [f"base_model: {stored['encoder']}"] if HUB_ID.fullmatch(stored["encoder"]) else []
    lines = [
        *("---", "library_name: nextmove", *base, "tags: [nextmove, agents, tool-selection]", "---", _MARK, ""),
        *(
            f"# {name}",
            "",
            "A nextmove model. It predicts an LLM agent's next step, and answers questions about a state.",
        ),
        *("", "```python", "import nextmove", "", 'model = nextmove.load("FOLDER or OWNER/NAME")', "```", ""),
        *("| | |", "|---|---|"),
        *(f"| {label} | {value} |" for label, value in _facts(stored).items() if value),
        "",
        "Its figures and thresholds hold for the agent, the tools and the kind of task that it was trained on.",
        "`model.json` holds the tools' names, descriptions and schemas, and the names of the training files.",
    ]
    (folder / CARD).write_text("\n".join(lines) + "\n", encoding="utf-8")


def _facts(stored: Mapping[str, Any]) -> dict[str, object]:
    data, choice = stored["data"], stored["held_out"].get("choice", {})
    return {
        "Created": stored["created"],
        "Kind": stored["kind"],
        "Generation": stored["kind"] != "headless" and stored["generation"],
        "Tools": len(stored["tools"]),
        **{f"Training {each}": data.get(each) for each in ("tasks", "episodes", "decisions")},
        "Agreement on held-out tasks": choice and f"{choice['accuracy']:.3f}",
        "Calibration error (ECE) there": choice and f"{choice['ece']:.3f}",
        "Risk that the gate was asked to keep": stored["gate"].get("risk"),
        "Learned questions": len(stored["learned"]),
    }
