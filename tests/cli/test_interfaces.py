"""Help, completion, the schema, bundled spaces, the Python API, and the examples in the docs."""

import json
import re
import shlex
import subprocess
import sys
from collections import OrderedDict
from pathlib import Path

import jsonschema
import pytest
import torch
import yaml
from click.shell_completion import BashComplete
from helpers import FIXED_LATENCY, ROOT, as_if_trained, fine_tuned, write
from torch import nn

from nasyolo import __version__, api, data, report
from nasyolo.blocks import BLOCKS
from nasyolo.blocks.layers import folded
from nasyolo.cli import cli
from nasyolo.latency.runtimes import RUNTIMES
from nasyolo.space import parse_space
from nasyolo.space.bundled import bundled
from nasyolo.utils.hardware import on_threads

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def fenced(language):
    pattern = re.compile(rf"^```{language}\n(.*?)^```$", re.MULTILINE | re.DOTALL)
    return [block for page in PAGES for block in pattern.findall(page.read_text("utf-8"))]


def parse(line):
    name, *arguments = shlex.split(line.partition(" > ")[0], comments=True)[1:]
    return cli.commands[name].make_context(name, arguments)


@pytest.mark.parametrize("name", cli.commands)
def test_each_command_has_examples_that_parse_and_a_line_in_the_reference(nasyolo, name):
    examples = re.findall(r"^ +(nasyolo .*)", nasyolo(name, "--help").stdout, re.MULTILINE)
    assert {parse(example).info_name for example in examples} == {name}
    assert f"[`{name}`]" in (ROOT / "docs/commands.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("names", "page"), [(BLOCKS, "blocks"), (data.FORMATS, "data"), (RUNTIMES, "latency"), (report.FORMATS, "results")]
)
def test_all_that_is_registered_has_a_table_row_in_the_docs(names, page):
    text = (ROOT / f"docs/{page}.md").read_text("utf-8").lower()
    assert [name for name in names if not re.search(rf"^\|[^|]*\b{name}\b", text, re.MULTILINE)] == []


def test_the_commands_in_the_docs_parse():
    lines = [line for block in fenced("sh") for line in block.splitlines() if line.startswith("nasyolo ")]
    assert len([parse(line) for line in lines]) > 10


def test_the_tutorial_runs(nasyolo, shapes, trained, monkeypatch):
    """With stand-ins for the search's trainings and timings, and a very short full training."""
    text = (ROOT / "docs/tutorial.md").read_text("utf-8").replace("pets/photos", f"{shapes}/images/val")
    text = text.replace("search space.yaml", "search space.yaml --weights none").replace(
        "best.pt", "mine.pt --precision fp32"
    )
    shorter = {"search": "--trials 2", "train": "--epochs 1", "init": "--model yolo11n"}
    fine_tuned(["disc", "square", "triangle"], from_coco=False)
    for line in re.findall(r"^nasyolo (.*?)(?: > .*)?$", text.replace("--data pets", f"--data {shapes}"), re.MULTILINE):
        arguments = shlex.split(line.replace("--budget-ms 10", "--budget-ms 1"), comments=True)
        assert nasyolo(*arguments, *shorter.get(arguments[0], "").split()).stdout


def test_the_schema_takes_our_spaces_and_no_typo(nasyolo):
    validator = jsonschema.Draft7Validator(json.loads(nasyolo("schema").stdout))
    for text in [*fenced("yaml"), *(file.read_text() for file in bundled().values())]:
        parse_space(text)
        validator.validate(yaml.safe_load(text))
    for typo in ("modle: yolo11n", "imgsz: 100", "attention: {neck.out.p3: {se: {kernel: 3}}}", "train: {lr: [-1]}"):
        assert not validator.is_valid(yaml.safe_load(typo))


def test_bundled_spaces_work_from_any_folder_and_yield_to_the_users_own(nasyolo):
    assert nasyolo("check", "edge").stdout == nasyolo("check", "spaces/edge.yaml").stdout
    assert "Did you mean 'edge'" in nasyolo("check", "egde", status=2).stderr
    write("spaces/edge.yaml", "model: [yolo11n, yolo11s]")
    assert json.loads(nasyolo("check", "spaces/edge.yaml", "--json").stdout)["candidates"] == 2


def test_version_and_completion(nasyolo):
    assert nasyolo("--version").stdout == f"nasyolo {__version__}\n"
    complete = BashComplete(cli, {}, "nasyolo", "_NASYOLO_COMPLETE").get_completions
    assert [item.value for item in complete(["search"], "neck")] == ["neck_attention"]
    assert [item.value for item in complete(["report", "--format"], "h")] == ["html"]


def test_no_color_is_heeded(search, nasyolo, monkeypatch):
    search("--trials", 2)
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    for value, is_coloured in (("", True), ("1", False)):
        monkeypatch.setenv("NO_COLOR", value)
        assert bool(re.search(r"\x1b\[(\d;)?3\dm", nasyolo("report").stdout)) == is_coloured


def test_the_python_example_searches_with_its_own_block_in_a_worker(shapes):
    [script] = (block for block in fenced("python") if "register_block" in block)
    script = script.replace('Path("pets")', f'Path({str(shapes)!r}), weights=["none"], epochs=1')
    write("space.yaml", "model: yolo11n\nimgsz: 64\nwidth: 0.25\nattention: {neck.out.p3: {smooth: {kernel: 5}}}")
    script = script.replace(
        "budget_ms=10", f"budget_ms=9, confirm=0, timing=api.TimingOptions(command={FIXED_LATENCY!r})"
    ).replace('"best"', "1")
    script = script.replace("photo.jpg", (shapes / "images/val/0000.png").as_posix())
    assert "__main__" not in script
    done = subprocess.run([sys.executable, write("mine.py", script)], capture_output=True, text=True)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    assert "Smooth (kernel 5)" in done.stdout


def test_options_from_python_are_checked_as_the_command_lines_are():
    assert api.TrainingOptions(data="pets", weights="none") == api.TrainingOptions(data=Path("pets"), weights=["none"])
    for make in (lambda: api.TimingOptions(precision="FP32"), lambda: api.search("edge", 3, sampler="TPE")):
        with pytest.raises(api.InputError, match="Did you mean"):
            make()


def test_a_users_block_is_not_folded_by_the_names_of_its_parts():
    class NormFirst(nn.Sequential):
        pass

    block = NormFirst(OrderedDict(bn=nn.BatchNorm2d(4), act=nn.ReLU(), conv=nn.Conv2d(4, 4, 1)))
    x = torch.randn(2, 4, 3, 3)
    torch.testing.assert_close(folded(as_if_trained(block, x))(x), block(x))


def test_a_block_cannot_take_a_name_that_is_in_use():
    with pytest.raises(api.InputError, match="already a block"):
        api.register_block("se", Exception)
    with pytest.raises(api.InputError, match="cannot name an option"):
        api.register_block("mine", Exception, {"replace": api.Flag()})


def test_a_search_from_python_leaves_torchs_threads_as_they_were(shapes, trained):
    with on_threads(3):
        training = api.TrainingOptions(data=shapes, weights="none")
        api.search(write("s.yaml", "model: yolo11n\nimgsz: 64"), 3, training=training, confirm=0)
        assert torch.get_num_threads() == 3
