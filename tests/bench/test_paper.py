"""`bench paper` from end to end. The frozen test tasks are never run here."""

import gzip
import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

from nextmove import NextmoveError
from nextmove.bench.paper import bfcl, tau2
from nextmove.bench.paper.calibration import unscaled
from nextmove.bench.paper.lab import PLAIN_R1, R1, Condition, Lab
from nextmove.bench.paper.plan import QUICK, Plan
from nextmove.bench.paper.run import run_paper
from nextmove.bench.paper.statistics import mcnemar, ratio_interval
from nextmove.bench.paper.validity import top_label_temperature
from nextmove.bench.world.catalog import TOOLS
from nextmove.conversation.events import REPLY
from nextmove.data import synthetic
from nextmove.data.writing import tool_entry
from nextmove.evaluate.metrics import figures
from nextmove.gate.results import Call
from tests.conftest import run_command
from tests.released.bench_keys import lost_keys

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("paper")


@pytest.fixture(scope="module")
def report(out, tiny_encoder):
    done = run_command("bench", "paper", "--quick", "--json", "--encoder", tiny_encoder, "--out", out)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture
def plan(report, out, tmp_path):
    return Plan(tmp_path / "out", model=out / "model", development=True, sizes=QUICK, device="cpu")


@pytest.fixture
def data(tmp_path, log, new_log):
    """Made-up files in the layout of the real ones."""
    functions = [{"name": f"tool_{number}", "description": f"Does job {number}."} for number in range(80)]

    def cases(name):
        for number in range(0, 80, 2):
            offered = functions[number : number + (2 if "multiple" in name else 1)]
            case = {"id": f"{name}_{number}", "question": [[{"role": "user", "content": f"Do job {number}."}]]}
            yield case | {"function": offered, "ground_truth": [{offered[0]["name"]: {}}]}

    contents = {name: "\n".join(map(json.dumps, cases(name.name))).encode() for name in bfcl.FILES}
    tools = json.dumps([*map(tool_entry, synthetic.TOOLS)]).encode()
    logs = {"train.jsonl.gz": log.read_bytes(), "test.jsonl.gz": new_log.read_bytes(), "tools.json": tools}
    for name, content in (contents | {name: logs[name.name] for name in tau2.FILES}).items():
        (file := tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(gzip.compress(content) if name.suffix == ".gz" else content)
    return tmp_path / "data"


def raw(folder, **where):
    records = map(json.loads, (folder / "decisions.jsonl").read_text().splitlines())
    return [record for record in records if where.items() <= record.items()]


def test_a_quick_run_keeps_off_the_test_tasks_and_writes_its_folder(report, out):
    assert [*report["experiments"]] == [*"1234589"] and [*report["not_run"]] == [*"67"]
    assert not lost_keys("paper", report)
    assert report["split"] == "development" and all(each["task"].startswith("development") for each in raw(out))
    summary = (out / "summary.md").read_text()
    assert "Experiment 6 was not run" in summary and "while Jev was not" in summary
    for plot in ("reliability.png", "risk-coverage.png", "success-cost.png", "rf5c.png"):
        assert (out / plot).read_bytes().startswith(b"\x89PNG") and plot in summary


def test_the_papers_own_protocol_leads_and_a_control_has_no_model(report):
    first, *_, control = report["headline_rows"]["rows"].values()
    assert first == report["as_published"]
    assert 0 < control["gmr"] < 1 and 0 < control["success"] <= 1 and control["ece"] is None


@pytest.mark.parametrize(("key", "condition"), [("headline", R1), ("as_published", PLAIN_R1)])
def test_the_headline_follows_from_the_raw_decisions(report, out, key, condition):
    gated, base = raw(out, experiment=1, condition=condition.name), raw(out, experiment=1, condition="B0")
    assert {each["by"] for each in gated} > {"strong"}  # both escalated steps and others count
    expected = figures(
        [each["confidence"] for each in gated], [each["choice"] in each["valid_actions"] for each in gated]
    )
    assert report[key] == pytest.approx(
        {key: expected[key] for key in ("ece", "brier", "aurc")}
        | {
            "gmr": 1 - sum(each["by"] == "strong" for each in gated) / len(base),
            "success": len({each["task"] for each in gated if each["success"]}) / report["tasks"],
            "success_b0": len({each["task"] for each in base if each["success"]}) / report["tasks"],
        }
    )


def test_tables_say_what_they_rest_on(report):
    for number, tables in report["experiments"].items():
        for table in tables.values():
            notes = " ".join(table["notes"])
            assert ("not a real LLM's success" in notes) == (number not in "34")
            assert ("published reviews" in notes) == any("published" in name for name in table["rows"])
    compared = report["experiments"]["2"]["calibration"]["rows"]
    assert {"Counts", "TF-IDF", "Untrained encoder", "unseen families", "Jev (published)"} <= compared.keys()


def test_each_baseline_is_booked_to_its_llm(report):
    rows = report["experiments"]["1"]["savings"]["rows"]
    assert rows["B0"]["cheap_calls"] == rows["B1"]["strong_calls"] == 0
    assert 0 < rows["B3"]["strong_calls"] < rows["B0"]["strong_calls"]
    assert rows["B1"]["cost"] < rows["B3"]["cost"] < rows["B0"]["cost"]
    trials = report["experiments"]["9"]["reflexion"]["rows"]
    assert trials["B0, without"]["1"] == rows["B0"]["success"] <= trials["B0, without"]["3"]


def test_the_same_seed_gives_the_same_tables_and_another_does_not(report, plan, capsys):
    again = run_paper(replace(plan, only=[1, 4]), show=True)["experiments"]
    assert again == {number: report["experiments"][number] for number in "14"}
    assert "Jev, τ = 0.5 (published)" in capsys.readouterr().out
    assert run_paper(replace(plan, only=[8], seed=1))["experiments"]["8"] != report["experiments"]["8"]
    assert not [*plan.out.glob("*.png")]  # the first run's plot would be stale


def test_only_a_wrong_write_that_cannot_be_undone_counts_as_irreversible(report, out):
    records = raw(out, experiment=4)
    assert any(each["irreversible"] for each in records)
    for each in records:
        harmful = each["choice"] != REPLY and TOOLS[each["choice"]].irreversible
        assert each["irreversible"] == (harmful and each["choice"] not in each["valid_actions"])


def test_the_router_shows_one_tool_and_each_ablation_removes_its_part(plan):
    # The done gate acts only where a read comes second to a reply, which is rare.
    lab = Lab(replace(plan, sizes=QUICK._replace(development_tasks=60)))

    def results(**parts):
        return [each.step.result for run in lab.outcomes(Condition("router", **parts)) for each in run.decisions]

    assert all(result.kind in ("narrow", "reply") and len(getattr(result, "tools", ())) <= 1 for result in results())
    assert any(result.gated for result in results()) and not any(result.gated for result in results(done_gate=False))
    assert not any(isinstance(result, Call) or "lookup" in result.reason for result in results(rules=False))


def test_bfcl_offers_the_right_function_at_every_size(plan, data):
    report = run_paper(replace(plan, data=data, only=[6]))
    records = raw(plan.out, model="nextmove", purpose="which")
    assert [each["size"] for each in records] == [*bfcl.SIZES] * QUICK.bfcl_cases
    assert all(each["valid"] == (each["choice"] == f"tool_{each['case'].rpartition('_')[2]}") for each in records)
    assert any(each["valid"] for each in records)
    assert all(each["valid"] == (each["choice"] == REPLY) for each in raw(plan.out, purpose="refrain"))
    assert report["headline"] is None and "not trained on BFCL" in (plan.out / "summary.md").read_text()


def test_tau2_trains_on_the_training_logs_and_replays_the_others(plan, data, folder, decisions, monkeypatch):
    trained = []
    monkeypatch.setattr(tau2, "train_model", lambda logs, *_: trained.append(logs) or folder)
    monkeypatch.setattr(tau2, "DOMAINS", ["retail"])
    report = run_paper(replace(plan, data=data, only=[7], sizes=QUICK._replace(tau2_tasks=None)))
    rows = report["experiments"]["7"]["tau2"]["rows"]
    assert trained == [data / "trajectories/retail/train.jsonl.gz"]
    assert rows["retail: nextmove"]["decisions"] == len(decisions)
    assert rows["retail: nextmove"]["accuracy"] > rows["retail: Counts"]["accuracy"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("tool-choice/bfcl/irrelevance.jsonl.gz", None, "has no tool-choice/bfcl/irrelevance"),
        ("tool-choice/bfcl/multiple.jsonl.gz", b'{"id": "a"}\n', "multiple.jsonl.gz.*not a BFCL case"),
        ("trajectories/airline/test.jsonl.gz", b"nonsense\n", "airline/test.jsonl.gz"),
    ],
)
def test_wrong_data_fails_before_any_work(data, tmp_path, name, content, cause):
    (data / name).write_bytes(gzip.compress(content)) if content else (data / name).unlink()
    with pytest.raises(NextmoveError, match=cause):
        run_paper(Plan(tmp_path / "out", data=data, development=True))
    assert not (tmp_path / "out").exists()


def test_an_unknown_experiment_is_refused(tmp_path):
    with pytest.raises(NextmoveError, match="no experiment 10"):
        run_paper(Plan(tmp_path, only=[1, 10], development=True))


def test_unscaling_undoes_a_temperature():
    logits = np.array([2.0, 0.5, -1.0])
    assert unscaled(dict(zip("abc", softmax(logits / 1.7), strict=True)), 1.7) == pytest.approx(softmax(logits)[0])


def test_mcnemar_counts_only_discordant_pairs():
    assert mcnemar([True] * 56, [False] * 6 + [True] * 50) == pytest.approx(2 / 2**6)
    assert mcnemar([True, False], [True, False]) == 1


def test_the_bootstrap_draws_whole_families():
    gains = [1] * 50 + [0] * 50
    assert ratio_interval(["a"] * 50 + ["b"] * 50, gains, 1, seed=0) == [0, 1]
    assert ratio_interval([*map(str, range(100))], gains, 1, seed=0) == pytest.approx([0.4, 0.6], abs=0.015)


def test_the_temperature_for_validity_makes_the_top_probability_the_share_that_is_valid():
    temperature = top_label_temperature(np.tile([2.0, 0.0], (10, 1)), np.arange(10) < 8)
    assert temperature == pytest.approx(2 / np.log(4), rel=1e-3)
