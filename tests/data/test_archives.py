import io
import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest
from datasets import SET, TRUTH, contents, written

from nasyolo.data import read_dataset
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import cache_folder


@pytest.mark.parametrize(("kind", "name"), [("zip", "yolo"), ("gztar", "coco")])
def test_an_archive_reads_as_its_folder_and_nothing_is_written_beside_it(kind, name):
    archive = Path(shutil.make_archive("downloads/pets", kind, ".", written(name)))
    for given in (archive, archive.parent):
        dataset = read_dataset(given)
        assert (contents(dataset), dataset.name) == (TRUTH, "pets")
    assert list(archive.parent.iterdir()) == [archive]
    shutil.rmtree(SET)
    shutil.make_archive("downloads/pets", kind, written(name, changed := TRUTH | {"val": {"z": [(1, 1, 2, 9, 8)]}}))
    assert contents(read_dataset(archive)) == changed
    assert not dataset.splits["val"][0].image.exists()


def zipped(name, size=1):
    with zipfile.ZipFile("a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, bytes(size))
    return "a.zip"


def tar_with_link():
    link = tarfile.TarInfo("images")
    link.type, link.linkname = tarfile.SYMTYPE, ".."
    with tarfile.open("a.tar", "w") as archive:
        archive.addfile(link, io.BytesIO())
    return "a.tar"


def cut_short():
    (file := Path(zipped("a.txt"))).write_bytes(file.read_bytes()[:50])
    return file


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: zipped("images/../../out.txt"), "outside"),
        (lambda: zipped("..\\out.txt"), "outside"),
        (lambda: zipped(str(Path("out.txt").absolute())), "outside"),
        (lambda: zipped("zeros", 2 << 20), "unpacks to over 1 MiB"),
        (tar_with_link, "is a link"),
        (cut_short, "cannot be unpacked"),
    ],
)
def test_a_bad_archive_is_refused_and_leaves_nothing(monkeypatch, make, expected):
    monkeypatch.setattr("nasyolo.data.archives.FREE_GROWTH_BYTES", 1 << 20)
    with pytest.raises(InputError, match=expected):
        read_dataset(Path(make()))
    assert not [path for path in cache_folder("archives").rglob("*") if path.is_file() and path.suffix != ".lock"]
    assert not Path("out.txt").exists()
