"""What a program can see of nextmove through its public interface alone, so that any version can be asked.

python observe.py FOLDER    prints it as JSON, from the unpacked models and cases in FOLDER
"""

import dataclasses
import inspect
import io
import json
import os
import re
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import contextmanager, redirect_stdout, suppress
from importlib import import_module
from pathlib import Path

import nextmove
from nextmove.cli import main

SHOWN_TO_USERS = ["train.Settings", "train.train", "data.synthetic.write_synthetic_log"]
ROUTES = [
    "/v1/systemone",
    "/api/v1/systemone",
    "/api/alpha/decisions",
    "/typesafe/v1/systemone",
    "/v1/models",
    "/typesafe/v1/models",
    "/v1/decisions",
    "/health",
    "/metrics",
    "/openapi.json",
]


def printed(*arguments):
    with redirect_stdout(io.StringIO()) as output, suppress(SystemExit):
        main([*map(str, arguments)])
    return output.getvalue()


def parameters(function):
    listed = inspect.signature(function).parameters.values()
    named = (each for each in listed if not each.name.startswith("_"))
    return [[each.name, each.kind.name, each.default is each.empty] for each in named]


def names():
    found = {}
    for path in [*nextmove.__all__, *SHOWN_TO_USERS]:
        module, _, name = f"nextmove.{path}".rpartition(".")
        value = getattr(import_module(module), name)
        found[path] = parameters(value) if inspect.isfunction(value) else []
        if inspect.isclass(value):
            with suppress(ValueError):  # an exception has no signature
                found[path] = parameters(value)
            for member, inner in inspect.getmembers(value):
                if not member.startswith("_") and not hasattr(tuple, member) and not hasattr(Exception, member):
                    found[f"{path}.{member}"] = parameters(inner) if inspect.isfunction(inner) else []
    return found


def flags(*command):
    text = printed(*command, "--help")
    found = {" ".join(command): sorted({*re.findall(r"--[a-z][a-z-]*", text.partition("\n\n")[0])})}
    for inner in re.findall(r"^    ([a-z][a-z-]*)", text, re.MULTILINE):
        found |= flags(*command, inner)
    return found


def key_paths(value, path=""):
    if isinstance(value, dict):
        return {each for key, item in value.items() for each in (f"{path}/{key}", *key_paths(item, f"{path}/{key}"))}
    return {each for item in value for each in key_paths(item, f"{path}[]")} if isinstance(value, list) else set()


def json_keys(folder):
    model, log = folder / "trained", folder / "log.jsonl"
    commands = {
        "inspect": ["inspect", log],
        "inspect --show": ["inspect", log, "--show", json.loads(log.read_text().splitlines()[0])["id"]],
        "evaluate": ["evaluate", model, log, folder / "rows.jsonl", "--input-price", 1, "--device", "cpu"],
    }
    return {name: sorted(key_paths(json.loads(printed(*each, "--json")))) for name, each in commands.items()}


def answers(folder, cases):
    found = {}
    for name in ("trained", "base", "headless", "model-1"):
        model = nextmove.load(folder / name, device="cpu")
        asked = [model.ask(case["state"], cases["questions"][case["asks"]]) for case in cases["asked"]]
        found[name] = {"name": model.name, "answers": asked}
    return found


def gate_results(folder, cases):
    found = {}
    for name, tau in (("trained", None), ("trained", 0.5), ("base", 0.3), ("model-1", 0.5)):
        gate = nextmove.Gate(nextmove.load(folder / name, device="cpu"), cases["tools"], tau=tau)
        results = [*map(gate.decide, cases["gated"])]
        found[f"{name} at {tau}"] = [dataclasses.asdict(each) | {"kind": each.kind} for each in results]
    return found


@contextmanager
def serving(model):
    command = [sys.executable, __file__, "serve", model, "--port", "0", "--device", "cpu"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield next(found[0] for line in server.stderr if (found := re.search(r"http://[\d.:]+", line)))
        finally:
            server.terminate()


def served(folder, cases):
    def status(url):
        try:
            return urllib.request.urlopen(url).status
        except urllib.error.HTTPError as error:
            return error.code

    with serving(folder / "trained") as url:
        responses = []
        for state in cases["gated"][:12]:
            body = json.dumps({"model": "jev-latest", "state": state, "questions": cases["questions"]["step"]})
            headers = {"Content-Type": "application/json", "X-Nextmove-Fill": "true"}
            request = urllib.request.Request(f"{url}/v1/systemone", body.encode(), headers)
            responses.append(json.load(urllib.request.urlopen(request)))
        return {"routes": {route: status(url + route) for route in ROUTES}, "responses": responses}


def decision_log(folder):
    listed = json.loads(printed("inspect", folder / "decisions.jsonl", "--json"))["episodes"]
    shown = (printed("inspect", folder / "decisions.jsonl", "--show", each["id"], "--json") for each in listed)
    return [json.loads(each.replace(f"{folder}/", "")) for each in shown]


def observe(folder):
    cases = json.loads((folder / "cases.json").read_text())
    return {
        "names": names(),
        "flags": flags(),
        "keys": json_keys(folder),
        "answers": answers(folder, cases),
        "gate": gate_results(folder, cases),
        "server": served(folder, cases),
        "decision log": decision_log(folder),
    }


def compute_in_float32():
    """With the same instructions too, every x86 processor rounds alike."""
    os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"
    sys.modules.setdefault("openvino_telemetry", None)
    from openvino import Core

    compile_model = Core.compile_model
    Core.compile_model = lambda core, model, device, settings: compile_model(
        core, model, device, settings | {"INFERENCE_PRECISION_HINT": "f32"}
    )


if __name__ == "__main__":
    compute_in_float32()
    main() if sys.argv[1] == "serve" else print(json.dumps(observe(Path(sys.argv[1]))))
