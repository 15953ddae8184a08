"""`evaluate --report`, from the command to the page in a real browser."""

import json
import os
import re
from collections import Counter
from functools import partial

import numpy as np
import pytest

from nextmove import Call, NextmoveError
from nextmove.cli import _parser, main
from nextmove.conversation.events import REPLY, Tool
from nextmove.data.synthetic import TOOLS
from nextmove.data.writing import tool_entry
from nextmove.evaluate.metrics import figures, reliability, risk_at
from nextmove.evaluate.report.bills import own_threshold
from nextmove.evaluate.report.destination import check_destination, save
from nextmove.evaluate.report.live import Live
from nextmove.evaluate.report.run import ReportRequest, write_report
from nextmove.evaluate.report.tallies import Tallies
from nextmove.evaluate.report.timelines import Row, Ruling, parts
from nextmove.evaluate.run import evaluate
from nextmove.model.folder import BASELINES, MANIFEST, read_manifest, seal
from nextmove.model.shipped import default_folder
from tests.conftest import run_command, wait_until
from tests.support.browser import CHROMIUM, running_chromium
from tests.support.logged import FIND, UNSURE, conversation, play, records, reply, scripted_gate, turn, user

pytestmark = pytest.mark.slow

MARKUP = "</script><img src=x onerror=alert(1)><!--<script>\"'&amp;{{7*7}}$\\frac{$"
ODD_TOOL = f"tool{MARKUP}"


def secret(kind):
    return f"SECRET-{kind}{MARKUP}"


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    if not CHROMIUM and not os.environ.get("CI"):
        pytest.skip("Chromium is not installed")
    with running_chromium(tmp_path_factory.mktemp("profile")) as opened:
        yield opened


@pytest.fixture(scope="module")
def written(tmp_path_factory, folder, new_log):
    """The command's page, and the figures that it printed."""
    place = tmp_path_factory.mktemp("report")
    (place / "few.jsonl").write_text("".join(new_log.read_text().splitlines(keepends=True)[:12]))
    flags = ("--tau", 0.5, "--input-price", 1000, "--json", "--report", place / "report.html")
    result = run_command("evaluate", folder, place / "few.jsonl", *flags)
    assert result.returncode == 0, result.stderr
    return place / "report.html", json.loads(result.stdout)


@pytest.fixture(scope="module")
def odd_logs(tmp_path_factory):
    """A chat log and a decision log, with a secret and with markup wherever text can be."""
    place = tmp_path_factory.mktemp("SECRET-folder")
    chat, live = place / "SECRET-file<img src=x>$a$.jsonl", place / "SECRET-file<b>.jsonl"
    arguments, tools = {secret("key"): secret("value")}, (*TOOLS, Tool(ODD_TOOL, secret("description")))
    called, result = turn((ODD_TOOL, arguments, secret("result")))
    messages = [{"role": "system", "content": secret("system")}, user(secret("user"))]
    messages += [called | {"content": secret("aside")}, result, reply(secret("reply"))]
    record = {"id": secret("id"), "task_id": secret("task"), "messages": messages, "tools": [*map(tool_entry, tools)]}
    other = record | {"messages": [*messages[:2], messages[-1]]}  # so that the model errs in one of the two
    chat.write_text(json.dumps([other, record]))
    call = Call(tool=ODD_TOOL, arguments=arguments, reason=secret("reason"), probabilities={ODD_TOOL: 1.0}, done=0.0)
    play(scripted_gate(lambda _: call, tools=tools, log=live, shadow=True), messages, session=secret("task"))
    return [chat, live]


def page(target, folder, logs, examples=True, tau=None):
    write_report(ReportRequest(target, logs, examples, tau), partial(evaluate, folder, logs, None, "cpu", tau))
    return target


def data_of(file):
    return json.loads(re.search(r'id="data">(.*?)</script>', file.read_text(encoding="utf-8"))[1])


def slide(tab, threshold):
    tab.run(f"threshold.value = {threshold}; threshold.dispatchEvent(new Event('input'))")
    return tab.texts(".readout output")


def test_the_verdict_comes_first_and_nothing_is_fetched(tab, written):
    file, report = written
    tab.open(file)
    gate, verdict = report["gate"], tab.texts("section")[0]
    assert verdict.startswith("The gate would " + ("pay" if gate["pays"] else "not pay"))
    assert f"save {gate['turns_saved']:.1%} of the LLM's turns, with {gate['risk']:.1%} of its calls wrong" in verdict
    assert f"{gate['cost']['without']:,.2f} without it" in verdict
    assert (tab.requests, tab.problems) == ([file.as_uri()], [])


def test_the_figures_stand_beside_the_baselines_and_the_papers(tab, written):
    file, report = written
    tab.open(file)
    ours, _, tfidf, _, _, caveat, paper, _ = tab.texts("#figures tbody tr")
    assert ours.startswith(f"nextmove {report['accuracy']:.3f}")
    assert f"regression {report['baselines']['tfidf']['accuracy']:.3f}" in tfidf
    assert "different data" in caveat and "0.129 0.103 0.019" in paper
    assert "Perfect calibration" in tab.run("document.querySelector('#reliability svg').textContent")
    assert len(tab.texts("#tools tbody tr")) == 1 + len(TOOLS)
    marked = {row.split()[0] for row in tab.texts("#tools tbody tr:has(.write)")}
    assert marked == {tool.name for tool in TOOLS if not tool.read_only}


@pytest.mark.parametrize("base", [False, True], ids=["stripped", "base"])
def test_a_model_without_baselines_is_scored(base, own_folder, new_log, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("nextmove.cli.log_to_stderr", lambda: None)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    manifest = read_manifest(own_folder)
    for name in (BASELINES, MANIFEST):
        (own_folder / name).unlink()
    seal(own_folder, manifest)
    model = default_folder() if base else own_folder
    (log := tmp_path / "few.jsonl").write_text("".join(new_log.read_text().splitlines(keepends=True)[:2]))
    main(["evaluate", str(model), str(log), "--tau", "0.5", "--report", str(tmp_path / "page.html")])
    for text in (capsys.readouterr().out, (tmp_path / "page.html").read_text()):
        assert "Agreement" in text and "There are no baselines" in text and "TF-IDF" not in text


def test_the_slider_moves_the_figures_and_the_marker(tab, written):
    file, report = written
    tab.open(file)
    wrong = 1 - report["accuracy"]
    assert slide(tab, 0)[:3] == ["100.0%", f"{wrong:.1%}", str(round(wrong * report["decisions"]))]
    # At full coverage the marker ends our curve, whose risk is then that of the dotted line.
    marker, dotted = tab.run(
        "['#marker use', '#risk path[style*=dasharray]'].map(s => document.querySelector(s).getBoundingClientRect())"
        ".map(box => [box.right, box.left + box.width / 2, box.top + box.height / 2])"
    )
    assert marker[1:] == pytest.approx([dotted[0], dotted[2]], abs=1.5)
    assert slide(tab, 1)[0] == "0.0%"


def test_a_mistake_leads_to_its_step_in_the_timeline(tab, written):
    tab.open(written[0])
    chosen, logged = (text.split()[0] for text in tab.texts("#mistakes td[data-title]")[-2:])
    tab.run("[...document.querySelectorAll('#mistakes a')].at(-1).click()")
    wait_until(lambda: tab.texts(".target"))
    options = tab.texts(".target .option")
    assert len(options) == 5 and options[0].split()[0] == chosen != logged
    assert tab.texts(".target .agent bdi")[0] == logged
    assert 0 <= float(tab.texts(".target .done")[0]) <= 1
    assert tab.texts(".target .kind")[0] in ("Call", "Narrow", "Reply", "Escalate")


def test_the_first_screen_has_every_error_and_says_that_it_never_writes(tab, written):
    file, report = written
    tab.open(file)
    rulings = [row["gate"] for each in data_of(file)["groups"][0]["timelines"] for row in each["rows"] if row["gate"]]
    errors = Counter(ruling["kind"] for ruling in rulings if ruling["right"] is False)
    assert errors["reply"] == report["gate"]["replies"]["early"] and errors["call"] > 0
    tiles = " ".join(tab.texts("#verdict .tile"))
    assert f"errors {errors.total()} Calls: {errors['call']} of {report['gate']['calls']}" in tiles
    assert f"Replies: {errors['reply']}. Shortlists: {errors['narrow']}." in tiles
    assert "It left every write to the LLM" in tiles and "Wrong writes" not in tiles and "gate $" in tiles
    with_the_gate, without = re.findall(r"\$([\d,.]+)", tiles)
    assert with_the_gate != without
    assert {"Gate", "Promise", "Narrow", "Router's form", "Turn"} <= {*tab.texts("#terms dt")}


def test_a_mistakes_link_takes_the_focus_and_opens_in_a_new_tab(tab, written):
    tab.open(written[0])
    link = tab.run("{const a = [...document.querySelectorAll('#mistakes a')].at(-1); a.focus(); [a.hash, a.innerText]}")
    tab.press_enter()
    wait_until(lambda: tab.run("document.activeElement.matches('.target')"))
    followed = tab.texts(".target")
    tab.open(written[0], height=400, fragment=link[0])
    assert tab.texts(".target") == followed
    episode, step = link[1].split(", step ")
    assert tab.run("episode.selectedOptions[0].text").startswith(f"{episode} ·")
    assert tab.texts(".target .number") == [step]
    tab.run("scrollTo(0, 1e6)")
    assert tab.run("document.querySelector('.heads').getBoundingClientRect().top") == 0


def test_controls_and_figures_agree_after_back(tab, written):
    def seen():
        controls = tab.run("[threshold.value, document.getElementById('episode').selectedIndex]")
        return controls, tab.texts("output"), tab.texts("#steps")

    tab.open(written[0])
    slide(tab, 0.8)
    tab.run("episode.selectedIndex = 2; episode.dispatchEvent(new Event('change'))")
    before = seen()
    tab.leave()
    tab.back()
    assert seen() == before and before[0] == ["0.8", 2]


def test_tools_sort_by_their_mistakes(tab, written):
    file, report = written
    tab.open(file)
    orders = []
    for _ in range(2):
        tab.run("document.querySelectorAll('#tools button')[1].click()")
        orders.append([*map(int, tab.texts("#tools td[data-title=Mistakes]"))])
    assert orders[0] == sorted(orders[1], reverse=True) != orders[1] == sorted(orders[0])
    assert sum(orders[0]) == 2 * round((1 - report["accuracy"]) * report["decisions"])  # each involves two actions


def test_the_slider_starts_at_the_gates_threshold_and_gives_the_bill_and_a_command(tab, written):
    file, report = written
    tab.open(file)
    assert (tab.texts("#at"), tab.texts("#bill")) == (["0.500"], [f"{report['gate']['bill_saved']:.1%}"])
    slide(tab, 0.99)
    assert tab.texts("#bill") == ["0.0%"] != [f"{report['gate']['bill_saved']:.1%}"]
    assert _parser().parse_args(tab.texts("#command")[0].split()[1:]).tau == 1
    assert own_threshold({"thresholds": {"read": 0.6123}}, None) == 0.612


def test_a_long_text_opens_whole_and_turns_are_marked(tab, folder, tmp_path):
    result = json.dumps({"note": "First line.\nSecond line. " + "And more. " * 50 + "The end.", "id": 10**20 + 1})
    calls = turn(("find_member", {"card": "1"}, result), ("list_loans", {"member": "M"}, "[]"))
    (tmp_path / "log.jsonl").write_text(json.dumps({"messages": [user("Card 1."), *calls, reply("Done.")]}))
    tab.open(page(tmp_path / "report.html", folder, [tmp_path / "log.jsonl"]))
    assert "The end." not in tab.texts("#steps")[0] and "\\n" not in tab.texts("#steps")[0]
    tab.run("document.querySelector('#steps summary').click()")
    whole = tab.run("document.querySelector('#steps .whole').innerText")
    assert "First line.\nSecond line." in whole and f'The end.",\n  "id": {10**20 + 1}\n}}' in whole
    assert tab.texts("#steps .turn") == ["Turn 1", "Turn 1, continued", "Turn 2"]


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_the_page_and_its_plots_follow_the_theme(tab, written, theme):
    tab.open(written[0], theme=theme)
    parts = "[['section', 'backgroundColor'], ['h1', 'color'], ['#risk svg text', 'fill']]"
    colours = tab.run(f"{parts}.map(([part, key]) => getComputedStyle(document.querySelector(part))[key])")
    paper, *inks = (int(re.search(r"\d+", colour)[0]) > 128 for colour in colours)
    assert paper == (theme == "light") and inks == [not paper] * 2


def test_a_gate_that_would_not_pay_says_why(tab, folder, new_log, tmp_path):
    (tmp_path / "one.jsonl").write_text(new_log.read_text().splitlines()[0])
    tab.open(page(tmp_path / "report.html", folder, [tmp_path / "one.jsonl"], tau=1))
    assert tab.texts(".badge") == ["The gate would not pay"]
    assert "Against it: it does not lower the bill" in tab.texts("#verdict .lead")[0] and not tab.problems


def test_a_report_on_an_audited_decision_log(tab, folder, tmp_path):
    gate = scripted_gate(lambda _: FIND, log=tmp_path / "decisions.jsonl", shadow=True)
    play(gate, conversation("Ann"))
    tab.open(page(tmp_path / "report.html", folder, [tmp_path / "decisions.jsonl"], tau=0.5))
    assert f"Wrong calls {gate.live_risk.wrong} of {gate.live_risk.calls} checked" in tab.texts("#live .tiles")[0]
    assert [text.split(":")[0] for text in tab.texts("#episode option")] == ["As logged", "Replayed"]
    assert not tab.problems


@pytest.mark.parametrize("width", [360, 1200])
def test_markup_stays_text_and_fits_the_window(tab, folder, odd_logs, tmp_path, width):
    file = page(tmp_path / "report.html", folder, odd_logs, tau=0.5)
    tab.open(file, width)
    shown = tab.texts("body")[0]
    for _ in range(3):  # from the live gate's episode to the three that were replayed
        tab.run("document.getElementById('next').click()")
        shown += tab.texts("body")[0]
        assert tab.run("document.querySelectorAll('img, script').length") == 2
        assert tab.run("document.documentElement.scrollWidth") <= width
    for text in (*map(secret, ("user", "reply", "result", "id", "task", "reason")), odd_logs[0].name):
        assert text in shown
    for part in ("tools", "confusions", "mistakes", "steps"):
        assert f"{ODD_TOOL} write" in tab.texts(f"#{part} .tool")
    assert (tab.requests, tab.problems) == ([file.as_uri()], [])


@pytest.fixture(scope="module")
def bare(tmp_path_factory, folder, odd_logs):
    file = tmp_path_factory.mktemp("bare") / "report.html"
    result = run_command("evaluate", folder, *odd_logs, "--report", file, "--no-examples")
    assert "Verdict: the gate would not pay" in result.stdout, result.stderr
    return file


def test_no_examples_leaves_all_text_out_of_the_file(bare):
    assert "SECRET" not in bare.read_text(encoding="utf-8")


def test_without_examples_or_thresholds_the_page_still_works(tab, bare):
    tab.open(bare)
    assert tab.texts("h1") == ["It would escalate every step, and save nothing"]
    assert tab.texts("#steps .agent bdi") == [ODD_TOOL, REPLY]
    assert not tab.problems


def test_a_decision_log_shows_what_the_live_gate_did(tmp_path):
    file, script = tmp_path / "decisions.jsonl", lambda state: FIND if len(state["messages"]) == 4 else UNSURE
    audited = scripted_gate(script, log=file, shadow=True)
    play(audited, conversation("Ann"))
    play(audited, conversation("Bo", card="2"), record=False)
    play(scripted_gate(script, log=file), conversation("Cy"))
    live = Live([file])
    totals = live.totals()
    assert (totals["checked"], totals["wrong"]) == (audited.live_risk.calls, audited.live_risk.wrong) == (2, 1)
    assert (totals["steps"], totals["withheld"], totals["made"]) == (12, 8, 1)
    ann, bo, cy = (timeline.rows for timeline in live.timelines)
    assert [row.actions for row in ann] == [[REPLY], ["find_member"], ["list_loans", "search_catalog"], [REPLY]]
    assert (ann[1].top[0], ann[1].done, ann[1].text["user"]) == (("find_member", 0.7), 0.1, "Card 1.")
    assert [(rows[1].gate.right, rows[1].by) for rows in (ann, bo, cy)] == [
        (True, "strong"),
        (False, ""),
        (None, "gate"),
    ]
    assert bo[-1].actions == []


def test_a_log_of_only_the_gates_own_steps_opens(tab, folder, tmp_path, caplog):
    file = tmp_path / "decisions.jsonl"
    play(scripted_gate(lambda _: FIND, log=file), [user("Card 1."), *turn(("find_member", {"card": "1"}, "Ann"))])
    with file.open("a") as stream:
        stream.write('{"format":"nextm')
    tab.open(page(tmp_path / "report.html", folder, [file]))
    assert "is not scored" in caplog.text and "Torn lines" in caplog.text
    assert tab.texts("h1") == ["The live gate chose a call in 100.0% of its steps, at a risk that nothing has checked"]
    assert tab.texts("#steps .option") == ["find_member 0.70", "list_loans 0.20", f"{REPLY} 0.10"]
    assert tab.texts("#steps .agent") == ['find_member by the gate {"card":"1"}']
    assert not tab.problems


def test_a_log_of_only_escalated_steps_has_the_live_gate_for_its_verdict(folder, tmp_path):
    play(scripted_gate(log=tmp_path / "decisions.jsonl"), conversation("Ann"))
    text = page(tmp_path / "report.html", folder, [tmp_path / "decisions.jsonl"]).read_text(encoding="utf-8")
    assert "<h1>The live gate chose a call in 0.0%" in text and "decisions are no fair sample" in text


@pytest.mark.parametrize("damage", [{"top": [{"name": "a", "p": "<b>"}]}, {"done": 7}, {"gate": {"result": "<b>"}}])
def test_a_damaged_decision_is_named(tmp_path, damage):
    file = tmp_path / "decisions.jsonl"
    play(scripted_gate(log=file), conversation("Ann"))
    tools, first, *_ = records(file)
    file.write_text(f"{json.dumps(tools)}\n{json.dumps(first | damage)}\n")
    with pytest.raises(NextmoveError, match=r"decisions\.jsonl, line 2: the record is damaged"):
        Live([file])


def test_the_page_does_not_grow_with_the_logs(folder, new_log, tmp_path):
    (tmp_path / "one.jsonl").write_text(new_log.read_text().splitlines()[0])
    seen = []
    report = evaluate(folder, [tmp_path / "one.jsonl"], None, "cpu", watch=seen.append)

    def repeated(times):
        file = tmp_path / f"{times}.html"
        write_report(ReportRequest(file, [new_log]), lambda watch: [*map(watch, seen * times)] and report)
        return file

    times = 5000 // report["decisions"] + 1
    small, large = repeated(times), repeated(3 * times)
    (group,) = data_of(large)["groups"]
    assert large.stat().st_size < 1.02 * small.stat().st_size
    assert group["shown"] <= 5000 < group["steps"] == data_of(large)["sweep"][0][0] == 3 * times * report["decisions"]
    assert "the page holds" in large.read_text(encoding="utf-8")


def row(chosen, share, logged, gate=None):
    return Row([(chosen, share)], 0.0, gate, [logged], {})


def test_the_tallies():
    rows = [row("get", 0.9, "get", Ruling("call", ["get"], False)), row("get", 0.6, "put"), row("put", 0.8, "get")]
    tallies = Tallies([*parts(1, "", [*rows, row("get", 0.5, "put")])])
    assert tallies.tools() == [("get", 2, 3, 1, 1, 1), ("put", 2, 1, 0, 0, 0)]
    assert tallies.confusions() == [("get", "put", 2), ("put", "get", 1)]
    assert [mistake.step for mistake in tallies.mistakes({"put"})] == [2, 1, 3]
    columns = np.array(tallies.sweep({"put"}))
    assert columns[:, [0, 600, 601, 801]].T.tolist() == [[4, 3, 1], [3, 2, 1], [2, 1, 1], [1, 0, 0]]


def test_wrong_replies_and_shortlists_count_as_errors():
    rulings = [Ruling("call", ["get"], False), Ruling("reply", [], False), Ruling("narrow", ["put"], False)]
    rulings += [Ruling("reply", [], True), Ruling("escalate", [], None), None]
    tallies = Tallies([*parts(1, "", [row("get", 0.9, "get", ruling) for ruling in rulings])])
    assert tallies.errors() == {"call": 1, "reply": 1, "narrow": 1}


def test_a_wrong_write_is_listed_however_many_mistakes_are_surer():
    timelines = [*parts(1, "", [row("get", 0.9, "put")] * 120 + [row("put", 0.3, "get")])]
    last = Tallies(timelines).mistakes({"put"})[-1]
    assert (timelines[last.timeline].start, last.step) == (100, 20)


def test_the_plots_show_what_the_figures_measure():
    rng = np.random.default_rng(0)
    confidence = rng.integers(1, 21, 200) / 20
    correct = rng.random(200) < confidence
    measured, (means, agreement, sizes) = figures(confidence, correct), reliability(confidence, correct)
    assert np.average(abs(means - agreement), weights=sizes) == pytest.approx(measured["ece"])
    assert risk_at(np.arange(1, 201) / 200, confidence, correct).mean() == pytest.approx(measured["aurc"])


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("absent/report.html", "cannot write there"),
        ("log.html/report.html", "cannot write there"),
        ("model", "is a folder"),
        ("log.html", "is one of the inputs"),
        ("link.html", "is one of the inputs"),
        ("model/model.json", "is among the inputs"),
        ("other.jsonl", "is not an HTML page"),
    ],
)
def test_a_bad_destination_is_refused(tmp_path, name, cause):
    (tmp_path / "model").mkdir()
    for file in ("log.html", "other.jsonl", "model/model.json"):
        (tmp_path / file).write_text("{}")
    (tmp_path / "link.html").symlink_to("log.html")
    with pytest.raises(NextmoveError, match=cause):
        check_destination(tmp_path / name, [tmp_path / "model", tmp_path / "log.html", None])


def test_an_earlier_report_is_replaced_and_stays_private(tmp_path):
    file = tmp_path / "report"
    save(file, "<!doctype html>old")
    file.chmod(0o600)
    check_destination(file, [tmp_path])
    save(file, "new \udcff")
    assert (file.read_text(), file.stat().st_mode & 0o777, [*tmp_path.iterdir()]) == ("new ?", 0o600, [file])


def test_bad_flags_are_refused_before_the_model_is_read(new_log, tmp_path):
    assert "is one of the inputs" in run_command("evaluate", tmp_path, new_log, "--report", new_log).stderr
    assert "Add --report" in run_command("evaluate", tmp_path, new_log, "--no-examples").stderr


def test_labelled_rows_alone_get_a_clear_message(tmp_path):
    (tmp_path / "rows.csv").write_text("text,label\nI was charged twice,billing\nHow much is it?,sales\n")
    result = run_command("evaluate", tmp_path, tmp_path / "rows.csv", "--report", tmp_path / "report.html")
    assert result.returncode and "these are labelled rows" in result.stderr
    assert not (tmp_path / "report.html").exists()
