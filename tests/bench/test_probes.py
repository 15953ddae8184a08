import json

import pytest

from nextmove.bench import probes
from nextmove.errors import NextmoveError

ANSWER = {"choice": "a", "noul": 0.7, "x_truncated": False}


class Fixed:
    def __init__(self, folder, device, multilingual):
        self._answer = ANSWER | {"x_truncated": multilingual}

    def ask(self, state, questions):
        return dict.fromkeys(questions, self._answer)


@pytest.fixture
def measured(tmp_path, monkeypatch):
    def measure(*lines):
        (file := tmp_path / "probes.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
        return probes.measure_probes(file, None, "cpu")

    monkeypatch.setattr(probes, "load", Fixed)
    return measure


def probe(kind, **conditions):
    return {"kind": kind, "state": "", "questions": {"q": {}}, "expect": {"q": conditions}}


def test_a_probe_passes_if_all_its_conditions_hold(measured):
    right = [probe("right", choice_in=["a"], noul_above=0.5), probe("right", choice_not_in=["b"], noul_below=0.8)]
    right += [probe("right", truncated_or_choice_in=["b"]) | {"multilingual": True}]
    wrong = [probe("wrong", choice_in=["a"], noul_above=0.7), probe("wrong", truncated_or_choice_in=["b"])]
    kinds = {"right": {"cases": 3, "passed": 3, "failed": []}, "wrong": {"cases": 2, "passed": 0, "failed": [4, 5]}}
    assert measured(*right, *wrong) == {"cases": 5, "passed": 3, "kinds": kinds}


@pytest.mark.parametrize("line", [{"kind": "a"}, probe("a", choice_near=["a"]), probe("a") | {"expect": 3}])
def test_a_record_that_is_no_probe_is_named(measured, line):
    with pytest.raises(NextmoveError, match="record 2: not a probe"):
        measured(probe("a"), line)
