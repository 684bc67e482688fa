"""Files made to do harm. Each maker writes its file in the current folder, and returns the command that reads it."""

import os
import pickle
import struct
import zipfile
import zlib
from collections import OrderedDict
from pathlib import Path

import torch
from datasets import SET, TRAIN_JSON, edit, written
from helpers import write

CHECK_DATA = ["check", "--data", str(SET)]
ALIASES = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9)
)
ENTITIES = '<!ENTITY e0 "ha">' + "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
# Each case has a maker and the text of its refusal. The text is None if the file is read harmlessly.
CASES = {}


def case(name, refusal, make):
    CASES[name] = make, refusal


def data_file(form, file, content):
    def make():
        written(form)
        content(Path(file)) if callable(content) else write(file, content)
        return CHECK_DATA

    return make


def space(text):
    return lambda: ["check", str(write("space.yaml", text))]


def weights(save):
    def make():
        save(Path("w.pt"))
        model = str(write("a.yaml", "model: yolo11n"))
        return ["train", model, "--data", str(written("yolo")), "--weights", "w.pt"]

    return make


def sparse(file):
    os.truncate(file, 3 << 30)


def endless(file):
    file.unlink()
    os.mkfifo(file)


def black_png(side):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header, rows = struct.pack(">IIBBBBB", side, side, 1, 0, 0, 0, 0), bytes((side // 8 + 1) * min(side, 12_000))
    body = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    return lambda file: file.write_bytes(b"\x89PNG\r\n\x1a\n" + body)


class Call:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


def saved(content):
    return weights(lambda file: torch.save(content(), file))


def doubled(levels):
    content = OrderedDict()
    for _ in range(levels):
        content = OrderedDict.fromkeys("abcdefgh", content)
    return content


def swelling(file):
    torch.save({"w": torch.zeros(1)}, "plain.pt")
    with zipfile.ZipFile("plain.pt") as plain, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as packed:
        for name in plain.namelist():
            packed.writestr(name, bytes(50 << 20) if name.endswith("data/0") else plain.read(name))


YAML, LABELS, IMAGE, XML = "set/data.yaml", "set/labels/val/c.txt", "set/images/val/c.jpg", "set/Annotations/a.xml"
HARM = "open('harm', 'w')"
case("download", None, data_file("yolo", YAML, lambda file: edit(file, "names", f"download: {HARM}\nnames")))
case("python tag", "unknown model", space(f'model: !!python/object/apply:exec ["{HARM}"]'))
case("aliases in data", "at most 50,000 values", data_file("yolo", YAML, f"{ALIASES}names: *a9\ntrain: *a9"))
case("aliases in a space", "at most 50,000 values", space(ALIASES))
case("alias of itself", "at most 50,000 values", space("variants: &v {a: {variants: *v}}"))
case("aliased text", "at most 50,000 values", space(f"a: &a {'x' * 200_000}\nmodel: [{'*a, ' * 3000}]"))
SHAPES = "".join(f"{key}: {[n / 10 for n in range(1, 11)]}\n" for key in ("width", "head_width", "depth"))
VARIANTS = ", ".join(f"v{n}: {{}}" for n in range(1000))
case("many shapes", "more than 12,000 networks", space(f"model: yolo11n\n{SHAPES}variants: {{{VARIANTS}}}"))
case("many lines", "at most 3,000,000 lines", data_file("voc", "set/ImageSets/Main/val.txt", "\n" * 50_000_000))
case("brackets", "little but brackets", data_file("coco", TRAIN_JSON, '{"images":[' + "[]," * 16_000_000 + "[]]}"))
case("nested yaml", "nested at most", space("[" * 100_000))
case("long yaml", "at most 50,000 values", space("imgsz: [" + "64," * 300_000 + "]"))
case("huge yaml", "at most 1 MiB", space("#" * (2 << 20)))
case("entities", "XML cannot be read", data_file("voc", XML, f"<!DOCTYPE a [{ENTITIES}]><annotation>&e9;</annotation>"))
case("outer entity", "XML cannot be read", data_file("voc", XML, '<!DOCTYPE a [<!ENTITY e SYSTEM "harm">]><a>&e;</a>'))
case("nested xml", "at most 500,000 tags", data_file("voc", XML, "<a>" * 2_000_000))
case("nested json", "nested too deeply", data_file("coco", TRAIN_JSON, "[" * 1_000_000))
case("huge json", "at most 2,048 MiB", data_file("coco", TRAIN_JSON, sparse))
case("huge labels", "at most 8 MiB", data_file("yolo", LABELS, sparse))
case("many boxes", "at most 50,000 boxes", data_file("yolo", LABELS, "0 .5 .5 .1 .1\n" * 500_000))
case("huge image", "at most 120 megapixels", data_file("yolo", IMAGE, black_png(60_000)))
case("image just too large", "at most 120 megapixels", data_file("yolo", IMAGE, black_png(11_000)))
case("largest image", None, data_file("yolo", IMAGE, black_png(10_952)))
case("huge image file", "at most 400 MiB", data_file("yolo", IMAGE, sparse))
case("pickle that runs code", "no stock detector", saved(lambda: {"model": Call(exec, HARM)}))
case("bare pickle", "read safely", weights(lambda file: file.write_bytes(pickle.dumps(Call(exec, HARM)))))
case("pickle that allocates", "read safely", saved(lambda: {"model": Call(bytearray, 2 << 30)}))
case("pickle that repeats", "no stock detector", saved(lambda: doubled(15)))
case("stretched tensor", "more values than", saved(lambda: {"w": torch.zeros(1).half().expand(1 << 30)}))
case("swelling archive", "read safely", weights(swelling))
case(
    "cut checkpoint",
    "cut short",
    weights(lambda file: (torch.save({"w": torch.ones(999)}, file), os.truncate(file, 999))),
)
if os.name != "nt":
    case("pipe for labels", "not a plain file", data_file("yolo", LABELS, endless))
    case("pipe for an image", "not a plain file", data_file("yolo", IMAGE, endless))
