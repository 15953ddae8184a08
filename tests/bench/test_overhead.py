"""`nextmove bench overhead` measures what it says. Its figures are not judged here."""

import sys

import pytest

from nextmove.bench.overhead import Plan, measure_overhead, print_overhead
from nextmove.errors import NextmoveError

pytestmark = pytest.mark.slow


def test_each_arm_is_timed_and_only_the_gate_inserts_even_without_thresholds(folder, new_log, capsys):
    other = [sys.executable, "-m", "nextmove", "proxy", "--port", "{port}", "--upstream", "{upstream}"]
    report = measure_overhead(folder, [new_log], Plan(12, 1, 10, other))
    assert {name for name, arm in report["arms"].items() if arm["inserted"]} == {"gate_on"}
    assert len(report["arms"]) == 4 and all(arm["forwarded"] for arm in report["arms"].values())
    assert [*report["memory_mb"]] == [2, 4, 6, 8, 10]
    print_overhead(report)
    assert "The other proxy" in capsys.readouterr().out


def test_another_proxy_that_does_not_start_is_quoted(folder, new_log):
    with pytest.raises(NextmoveError, match="no key but sk-"):
        measure_overhead(folder, [new_log], Plan(2, 0.5, 0, [sys.executable, "-c", "exit('no key but {key}')"]))
