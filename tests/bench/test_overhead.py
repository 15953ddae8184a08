"""`nextmove bench overhead` measures what it says. Its figures are not judged here."""

import sys

import pytest

from nextmove.bench.overhead import Plan, measure_overhead, print_overhead
from tests.support.help_desk import gated_copy

pytestmark = pytest.mark.slow


def test_each_arm_is_timed_and_only_the_gate_inserts(folder, new_log, tmp_path, capsys):
    other = [sys.executable, "-m", "nextmove", "proxy", "--port", "{port}", "--upstream", "{upstream}"]
    report = measure_overhead(gated_copy(folder, tmp_path / "model"), [new_log], Plan(12, 1, 10, other))
    assert {name for name, arm in report["arms"].items() if arm["inserted"]} == {"gate_on"}
    assert len(report["arms"]) == 4 and all(arm["forwarded"] for arm in report["arms"].values())
    assert [*report["memory_mb"]] == [2, 4, 6, 8, 10]
    print_overhead(report)
    assert "The other proxy" in capsys.readouterr().out
