"""`bench savings` on a made-up set. The gate of a trained model is tested with training."""

import gzip
import json

import pytest

from nextmove import NextmoveError
from nextmove.bench.savings.run import Trials, measure_savings, print_savings

SCHEMA = {"type": "object", "properties": {"ticket": {"type": "string"}}, "required": ["ticket"]}
TOOLS = [{"name": name, "inputSchema": SCHEMA, "annotations": {"readOnlyHint": True}} for name in ("open", "history")]


def episode(number):
    """Of its four turns, two are reads that can be copied and one is a read that cannot."""
    messages = [{"role": "system", "content": "Rules. " * 500}, {"role": "user", "content": f"See to T{number}."}]
    for ticket, result in ((f"T{number}", {"ticket": f"U{number}"}), (f"U{number}", {}), (f"V{number}", {})):
        call = {"id": ticket, "function": {"name": "open", "arguments": json.dumps({"ticket": ticket})}}
        messages += [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": json.dumps(result)}]
    return json.dumps({"task_id": number, "messages": [*messages, {"role": "assistant", "content": "Done."}]})


def test_each_rival_saves_what_it_can_see(tmp_path, capsys):
    (folder := tmp_path / "desk").mkdir()
    (folder / "tools.json").write_text(json.dumps(TOOLS))
    for split, numbers in (("train", range(100, 120)), ("test", range(200, 205))):
        (folder / f"{split}.jsonl.gz").write_bytes(gzip.compress("\n".join(map(episode, numbers)).encode()))
    report = measure_savings(Trials(tmp_path, tmp_path, ["desk"], ["tfidf", "control", "oracle"]))
    found = {gate: (each["turns_saved"], each["needless"]) for gate, each in report["mean"].items()}
    assert found == {"tfidf": (0.5, 0), "control": (0.25, 0.5), "oracle": (0.5, 0)}
    print_savings(report)
    assert "0.250 / " in capsys.readouterr().out


@pytest.mark.parametrize(("chosen", "message"), [({}, "retail.*no such file"), ({"gates": ["best"]}, "no gate 'best'")])
def test_what_is_missing_is_named_before_any_work(tmp_path, chosen, message):
    with pytest.raises(NextmoveError, match=message):
        measure_savings(Trials(tmp_path, tmp_path, **chosen))
