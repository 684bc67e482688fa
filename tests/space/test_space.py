import subprocess
import sys

import pytest
import yaml
from helpers import ROOT, architecture, write
from hypothesis import assume, given
from hypothesis import strategies as st

from nasyolo.space import architecture_from_dict, parse_space, read_space
from nasyolo.space.counting import count_candidates
from nasyolo.space.describe import describe
from nasyolo.utils.errors import InputError

N = "model: yolo11n\n"


@pytest.mark.parametrize(
    ("text", "candidates"),
    [
        (N, 1),
        ("model: [yolo11n, yolo11s]\nimgsz: [64, 128x160, 64]", 4),
        (N + "attention: {neck.out.*: [none, {se: {reduction: [4, 8]}}]}", 27),
        (N + "attention: {neck.out.*: [none, se, lka]}\ntied: [neck.out.*]", 3),
        (N + "attention: {neck.*: [none, se]}\ntied: [neck.*]", 2),
        (N + "repvgg: {backbone.*: [false, true]}", 16),
        (N + "attention: {backbone.*: [none, se]}\nrepvgg: {backbone.*: [false, true]}\ntied: [backbone.*]", 4),
        (N + "train: [{optimizer: sgd, lr: [0.01, 0.02]}, {optimizer: adamw}]", 3),
        (N + "variants: {stock: {}, a: {attention: {neck.fuse.*: lka}}}\ntrain: [{lr: 0.1}, {lr: 0.2}]", 4),
        (N + "attention: {neck.in.p3: [none, se]}\nstart: [identity, published]", 3),
        (N + "levels: [p3-p5, p3-p4, p2-p4]\nattention: {neck.out.*: [none, se]}", 8 + 4 + 8),
        (N + "levels: [p3-p5, p3-p4]\nrepvgg: {backbone.p5: [false, true]}", 2 + 1),
        (N + "width: [0.5, 1]\nhead_width: [0.5, 1]\nstart: [identity, published]", 4),
        (N + "imgsz: [128, 96x128]\nrect: [false, true]", 3),
        (N + "attention: {neck.out.p2: [none, se]}\nvariants: {a: {}, b: {levels: p2-p4}}", 1 + 2),
        ("model: yolox-nano\ndepth: [0.5, 1]", 2),
        # Each of these names one network twice.
        (N + "depth: [0.5, 1]", 1),
        (N + "width: [0.49, 0.5]", 1),
        (N + "variants: {n: {}, s: {model: yolo11s, width: 0.5}}", 1),
        (N + "attention: {neck.out.p4: [se, {se: {reduction: 16}}]}", 1),
        (N + "attention: {neck.out.p3: {se: {reduction: [16, 32]}}}", 1),
        (N + "attention: {neck.out.p3: {triplet: {branches: [hw, WH], reduction: [4, 8]}}}", 1),
        (N + "attention: {neck.out.p3: [eca, {eca: {kernel: 3}}]}", 1),
        (N + "attention: {neck.out.p3: {lka: {kernel: [19, 21]}}}", 1),
        (N + "attention: {neck.out.p3: [none, se], head.in.p3: [none, se]}", 3),
        (N + "variants: {a: {attention: {neck.in.p3: [none, se]}}, b: {attention: {neck.in.p4: [none, se]}}}", 3),
    ],
)
def test_candidates_are_counted_once(text, candidates):
    assert count_candidates(parse_space(text)) == candidates


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("levels: p5-p3", "line 2, in levels: expected levels from p2 up to p5"),
        ("levels: p3-p6", "found 'p3-p6'"),
        ("width: 0", "expected a number from 0.05 to 4"),
        ("attention: {neck.out.p2: se}", "matches no site of a network with levels p3-p5"),
        ("levels: p3-p4\nrepvgg: {backbone.p5: true}", "matches no site of a network with levels p3-p4"),
        ("width: [1, 0.25]\nattention: {inside.*: cotnet}", "of yolo11n (width 0.25): it needs a multiple"),
    ],
)
def test_a_mistake_in_a_shape_is_named(text, expected):
    with pytest.raises(InputError) as error:
        parse_space(N + text)
    assert expected in str(error.value)


@pytest.mark.parametrize("typed", ["P2-P4", "p2 - p4", "2-4", "p2\u2013p4", "P2 to P4"])
def test_levels_as_people_type_them(typed):
    assert architecture(f"{N}levels: {typed}") == architecture(f"{N}levels: p2-p4")


@pytest.mark.parametrize(
    ("imgsz", "aspect", "fitted"),
    [
        (640, 4 / 3, "480x640"),
        (320, 4 / 3, "256x320"),
        (320, 9 / 16, "320x192"),
        (64, 2, "64"),
        ("96x320", 1, "96x320"),
    ],
)
def test_rect_fits_the_short_side(imgsz, aspect, fitted):
    space = parse_space(f"{N}imgsz: {imgsz}\nrect: true")
    assert space.fitted(aspect).first() == space.first().fitted(aspect) == architecture(f"{N}imgsz: {fitted}")


def test_a_huge_space_is_counted_without_listing_it():
    space = parse_space(N + "attention: {neck.in.*: &all [none, se, lka, cot], inside.*: *all, backbone.*: *all}")
    assert count_candidates(space) == 4**15


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("modle: yolo11n", "line 1: unknown key 'modle'. Did you mean 'model'"),
        ("model: yolo11", "line 1, in model: unknown model 'yolo11'. Did you mean 'yolo11"),
        ("imgsz: 64", "`model` is missing"),
        (N + "imgsz: 100", "line 2, in imgsz: .*Did you mean 96"),
        (N + "imgsz: []", "empty list"),
        (N + "imgsz: 64\nimgsz: 96", "line 3: 'imgsz' is given twice"),
        (N + "attention:\n  neck.outs.*:\n    - se", r"line 3, in attention: .*Did you mean 'neck.out.\*'"),
        (N + "attention:\n  neck.out.*:\n    - none\n    - triplett", "line 5, .*Did you mean 'triplet'"),
        (N + "attention: {neck.out.*: {se: {reducton: 4}}}", "se: unknown option 'reducton'. Did you mean 'reduction'"),
        (N + "attention: {neck.out.*: {triplet: {kernel: 4}}}", "odd number"),
        (N + "attention: {neck.out.*: {se: {reduction: 0}}}", "from 1 to"),
        (N + "attention: {neck.out.*: {se: {reduction: [[4, 8]]}}}", "single value, found a list"),
        (N + "attention: {neck.out.*: {cot: {groups: 3}}}", "3 groups do not divide 64 channels"),
        (N + "attention: {neck.out.*: {se: {}, lka: {}}}", "expected one block"),
        (N + "attention: {neck.*: se, neck.out.p3: lka}", "both claim neck.out.p3"),
        (N + "attention:\n  *.p3: se", "in quotes"),
        (N + "attention: {neck.out.*: {cot: {replace: true}}}", "`replace` needs an inside"),
        (N + "attention: {neck.out.*: {triplet: {branches: xy}}}", "some of the letters chw"),
        (N + "start: paper", "unknown start 'paper'"),
        (N + "repvgg: {neck.out.*: true}", "matches no site"),
        (N + "repvgg: {backbone.*: maybe}", "true or false"),
        (N + "attention: {neck.out.p3: se, neck.out.p4: lka}\ntied: [neck.out.*]", "options differ"),
        (N + "attention: {neck.out.*: se}\ntied: [neck.fuse.*]", "ties no site"),
        (N + "train: {optimiser: sgd}", "Did you mean 'optimizer'"),
        (N + "train: {lr: .nan}", "expected a number"),
        (N + "variants: {a: {variants: {}}}", "unknown key 'variants'"),
        ("model: [yolo11n", "not valid YAML"),
        ("model: &loop [*loop]", "at most 50,000 values"),
        ("", "empty"),
    ],
)
def test_a_mistake_gets_the_file_the_place_and_the_fix(text, expected):
    with pytest.raises(InputError, match=f"^mine.yaml.*{expected}"):
        parse_space(text, "mine.yaml")


def test_a_file_as_people_type_it_reads_as_the_clean_one():
    typed = (
        "\ufeffModel: YOLOv11n\r\nattention:\r\n  neck.out.p3: [None, SE]\r\ntrain: {lr: 1e-3, optimizer: AdamW}\r\n"
    )
    clean = N + "attention: {neck.out.p3: [none, se]}\ntrain: {lr: 0.001}"
    assert read_space(write("typed.yaml", typed)) == parse_space(clean)


def test_no_break_spaces_from_a_web_page_indent_as_spaces_do():
    clean = N + "variants:\n  stock: {}\n  narrow:\n    width: 0.5"
    assert parse_space(clean.replace("    width: ", "\xa0" * 4 + "width:\xa0")) == parse_space(clean)


def test_a_variant_overrides_the_top_of_the_file():
    text = N + "imgsz: 64\ntrain: {lr: 0.1, batch: 4}\nattention: {neck.in.p3: se, neck.in.p4: se}\n"
    built = architecture(text + "variants: {v: {imgsz: 96x128, train: {lr: 0.2}, attention: {neck.in.p3: none}}}")
    assert built.to_dict() == {
        "model": "yolo11n",
        "imgsz": "96x128",
        "attention": {"neck.in.p4": {"se": {"reduction": 16}}},
        "train": {"lr": 0.2, "batch": 4},
    }


def test_words():
    built = architecture(N + "imgsz: 96\nattention: {neck.out.*: se}\nrepvgg: {backbone.p3: true}")
    assert describe(built) == (
        "yolo11n at 96 px; SE (reduction 16) on the neck's P3, P4 and P5 outputs; RepVGG in backbone stage P3"
    )


@pytest.mark.parametrize("file", sorted((ROOT / "spaces").rglob("*.yaml")), ids=lambda file: file.stem)
def test_bundled_spaces_parse(file):
    assert count_candidates(read_space(file)) >= 1


def test_spaces_reports_and_help_do_not_load_torch():
    code = "import sys, nasyolo.cli; assert not {'torch', 'optuna'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)


blocks = st.lists(
    st.sampled_from(["none", "se", {"se": {"reduction": 32}}, {"triplet": {"reduction": 4}}, {"lka": {"kernel": 20}}]),
    min_size=1,
    max_size=3,
)
partial_spaces = st.fixed_dictionaries(
    {},
    optional={
        "imgsz": st.lists(st.sampled_from([64, 96, "64x96"]), min_size=1, max_size=2),
        "levels": st.sampled_from([["p3-p5", "p3-p4"], ["p4-p5", "p2"]]),
        "width": st.sampled_from([0.5, [0.5, 1], [0.99, 1]]),
        "rect": st.sampled_from([True, [False, True]]),
        "attention": st.dictionaries(st.sampled_from(["neck.out.*", "head.in.p5", "neck.stage.bu5"]), blocks),
        "repvgg": st.dictionaries(st.sampled_from(["backbone.p2", "neck.stage.bu5"]), st.just([False, True])),
        "start": st.sampled_from(["published", ["identity", "published"]]),
        "train": st.just({"lr": [1e-5, 0.01]}),
    },
).map(lambda space: space | {"tied": ["neck.out.*"]} if len(space.get("attention", ())) == 3 else space)
spaces = st.lists(partial_spaces, min_size=1, max_size=3).map(
    lambda variants: parse_space(yaml.safe_dump({"model": "yolo11n", "variants": dict(enumerate(variants))}))
)


@given(spaces)
def test_the_count_equals_a_full_listing(space):
    assume(space.combinations < 3000)
    assert count_candidates(space) == len({candidate.identity for _, candidate in space})


@given(spaces, st.randoms())
def test_any_candidate_survives_being_written_out(space, random):
    _, candidate = space.pick(lambda name, options: random.randrange(len(options)))
    assert architecture(candidate.to_yaml()) == architecture_from_dict(candidate.to_dict()) == candidate
