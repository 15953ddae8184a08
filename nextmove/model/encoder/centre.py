"""Bring another encoder's cosines to the scale of MiniLM's, for which every threshold on a cosine was chosen.

Many encoders give all texts a large common part, so that unrelated ones have a cosine of 0.7 where MiniLM's have
nearly none. That part is measured on texts that share no subject, and taken out of every token's vector.
"""

import numpy as np

from nextmove.model.arrays import Floats, unit

CENTRE = "centre.safetensors"
_MINILMS, _MARGIN = 0.06, 0.05  # its mean cosine of these texts, and how far above that an encoder may be left alone

UNRELATED = (
    *("Where is my parcel? It was due on Monday.", "The soup needs more salt.", "Is the customer angry?", "billing"),
    *("cancel flight: Cancels a booking and refunds the fare.", "Rain is likely in the hills tonight.", "Thanks, bye!"),
    *("The build failed because a header is missing.", "How many moons does Jupiter have?", "urgent", "Yes, go ahead."),
    *('{"account": 4471, "balance": 12.5, "currency": "EUR"}', "She plays the cello in a quartet.", "dim the lights"),
    *("My knee hurts when I climb stairs.", "Which team should handle this ticket?", "The tenant must give notice."),
    *("search documents: Finds files by a keyword.", "Our striker scored twice in the final.", "This mail is spam."),
    *("Error: permission denied", "Translate the menu into Polish.", "Wheat prices rose after the drought.", "poor"),
    *("I forgot my password and cannot log in.", "The castle was built in the twelfth century.", "Set a timer."),
    *("create event: Adds a meeting to the calendar.", "Does the review mention battery life?", "Cats sleep all day."),
    *("Solve for x, and show each step.", "The candidate has led a sales team for six years.", "Please call me back."),
    *("SELECT name FROM staff WHERE age > 40", "The film was far too long.", "Parliament votes on the bill next week."),
    *("The brakes squeal at low speed.", "Water the tomatoes every morning.", "Is the answer supported by the source?"),
    "Book a quiet room with a view of the sea.",
)


def fit_centre(vectors: Floats) -> Floats | None:
    """From the mean token vectors of the UNRELATED texts. None where the cosines are on that scale already."""
    if mean_cosine(vectors) < _MINILMS + _MARGIN:
        return None
    centres: list[Floats] = [share / 200 * vectors.mean(0) for share in range(201)]
    return min(centres, key=lambda centre: abs(mean_cosine(vectors - centre) - _MINILMS))


def mean_cosine(vectors: Floats) -> float:
    return float((unit(vectors) @ unit(vectors).T)[np.triu_indices(len(vectors), 1)].mean())
