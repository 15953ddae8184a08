"""What `inspect` says of labelled rows."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nextmove.labelled.rows import separate


def separated(paths: Sequence[Path]) -> tuple[list[Path], list[dict[str, Any]]]:
    """The logs, and a description of each question that the other files teach, as `train` tells them apart."""
    logs, lessons = separate(paths)
    return logs, [
        {
            "question": lesson.title,
            "type": lesson.question.type,
            "files": [*map(str, lesson.files)],
            "rows": len(lesson.rows),
            "labels": dict(Counter(row.label for row in lesson.rows).most_common()),
        }
        for lesson in lessons
    ]
