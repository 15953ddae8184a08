"""What is fitted once the head is: each source's logits come from the member that never saw it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from nextmove.base.examples import ONLY_CALL
from nextmove.calibration.temperatures import fit_temperature, fit_temperatures, score
from nextmove.evaluate.predictions import Prediction
from nextmove.model.arrays import Floats
from nextmove.model.folder import Temperatures
from nextmove.model.handmade.columns import IS_OPENING
from nextmove.model.handmade.head import Outputs
from nextmove.model.handmade.openings import FIRST_STEP, SERVING, TRIAGE, evidence, reranked, triage_evidence

_PENALTY = 1e-3
_FEWEST = 16  # cases of a kind, for a source to have a say on it
_TRIAGE_STRENGTH = 0.05
# Plain matches carry over to a new catalog better than the head's verdict alone. More facts did no better.
_TRIAGE_FACTS = (
    *("least near", "mean near", "needs nothing", "has schema", "options"),
    *("top blend", "top cosine", "top explained", "top found", "top own words in request"),
)


class LeftOut(NamedTuple):
    source: str
    row: Mapping[str, Any]
    logits: Outputs

    @property
    def state_facts(self) -> Floats:
        return np.frombuffer(self.row["state_facts"], np.float32)

    @property
    def facts(self) -> tuple[Floats, Floats]:
        """Not kept, as the pairs are twice as large in float32."""
        pairs = np.frombuffer(self.row["pair_facts"], np.float16).reshape(len(self.logits.choice), -1)
        return self.state_facts, pairs.astype(np.float32)

    def prediction(self, choice: Floats) -> Prediction:
        return Prediction(self.source, choice, self.row["action"], self.logits.done, self.row["done"])


def tempered(
    weights: Mapping[str, Floats], left_out: Sequence[LeftOut], pair_columns: Sequence[str]
) -> tuple[dict[str, Floats], dict[str, Any]]:
    """The weights with their temperatures worked in and the rankers of openings added, and each source's figures."""
    logged = [each for each in left_out if each.row["source"] in ("chat", "router", ONLY_CALL)]
    by = fit_temperatures([each.prediction(each.logits.choice) for each in logged])
    replies = [each for each in left_out if each.row["reply"] >= 0]
    by_reply = fit_temperature([each.logits.reply for each in replies], [each.row["reply"] for each in replies])
    divisors = {"score": by.choice, "votes": by.choice, "done": by.done, "done_prior": by.done, "reply": by_reply}
    result = {**weights} | {name: weights[name] / divisor for name, divisor in divisors.items()}
    result["pair_scores"] = weights["pair_scores"].copy()
    result["pair_scores"][..., 0] /= by.choice  # the other columns say where to attend

    result[FIRST_STEP] = _ranker(logged, by.choice)
    result[SERVING] = _ranker((each for each in logged if each.row["source"] == ONLY_CALL), by.choice)
    result[TRIAGE] = _triage(left_out, by.choice, by_reply, pair_columns)
    by_source = defaultdict(list)
    for each in logged:
        choice = reranked(*each.facts, each.logits.choice / by.choice, result[FIRST_STEP])
        by_source[each.source].append(each.prediction(choice))
    return result, {source: score(own, Temperatures(done=by.done)) for source, own in by_source.items()}


def _ranker(left_out: Iterable[LeftOut], temperature: float) -> Floats:
    """The weights of least log loss for the tool that was called at an opening."""
    cases = [(evidence(*each.facts, each.logits.choice / temperature), each.row["action"]) for each in left_out]
    margins = [seen - seen[action - 1] for seen, action in cases if seen is not None and action]  # 0 is replying
    rows, sizes = np.concatenate(margins, dtype=float), [*map(len, margins)]
    starts = np.cumsum([0, *sizes])[:-1]

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        totals = np.logaddexp.reduceat(logits := rows @ weights, starts)
        shares = np.exp(logits - np.repeat(totals, sizes))
        return totals.mean() + _PENALTY * weights @ weights, shares @ rows / len(sizes) + 2 * _PENALTY * weights

    return np.asarray(minimize(loss, np.zeros(rows.shape[1]), jac=True).x, np.float32)


def _triage(left_out: Iterable[LeftOut], by_choice: float, by_reply: float, pair_columns: Sequence[str]) -> Floats:
    """[evidence, 3]: a logistic regression, in which sources weigh the same, and so do the three ways."""
    openings = (each for each in left_out if each.state_facts[IS_OPENING] and each.row["source"] != "after reply")
    cases = [(it, max(it.row["reply"], 0)) for it in openings if it.row["reply"] and len(it.logits.choice) > 1]
    counts = Counter((each.source, way) for each, way in cases)
    cases = [(each, way) for each, way in cases if all(counts[each.source, any_] >= _FEWEST for any_ in range(3))]
    seen = np.array(
        [triage_evidence(it.logits.choice / by_choice, it.logits.reply / by_reply, it.facts[1]) for it, _ in cases]
    )
    read, constant = [0, 1, 2, *(4 + pair_columns.index(name) for name in _TRIAGE_FACTS)], 3
    shares, scaler = np.array([1 / counts[each.source, way] for each, way in cases]), StandardScaler()
    fitted = LogisticRegression(C=_TRIAGE_STRENGTH, max_iter=300)
    fitted.fit(scaler.fit_transform(seen[:, read]), [way for _, way in cases], shares / shares.mean())
    weights = np.zeros((seen.shape[1], 3), np.float32)
    weights[read] = (fitted.coef_ / scaler.scale_).T
    weights[constant] = fitted.intercept_ - scaler.mean_ @ weights[read]
    return weights
