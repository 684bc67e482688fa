"""The journal of a study: what a crash, a reader and a deleted export do to it."""

import itertools
import shutil
from dataclasses import replace
from pathlib import Path

import optuna
import pytest
from helpers import ROOT
from standins import InlinePool

from nasyolo.study.storage import load_study, open_storage
from nasyolo.utils.errors import InputError


@pytest.fixture
def folder():
    return shutil.copytree(ROOT / "tests/stored/study-6/search", Path("s"))


def test_a_save_cut_at_any_byte_is_whole_or_absent(folder):
    journal = folder / "trials.jsonl"
    with open_storage(before := load_study(folder), folder / "space.yaml") as storage:
        start = journal.stat().st_size
        storage.save(after := storage.study.with_trial(0, error="猫").with_trial(2, seed=9).with_finals(epochs=7))
    content = journal.read_bytes()
    assert len(content) - start < start / 2  # only the changed trials were written
    for end in [*range(start, len(content), 97), len(content) - 1, len(content)]:
        journal.write_bytes(content[:end])
        assert load_study(folder) == (after if end == len(content) else before)


def test_a_save_after_a_failed_one_leaves_a_sound_journal(folder):
    with open_storage(load_study(folder), folder / "space.yaml") as storage:
        with (folder / "trials.jsonl").open("a") as journal:
            journal.write('{"trials": [{"numb' * 999)
        storage.save(replace(storage.study, unfinished=True))
        assert load_study(folder) == storage.study
        assert load_study(folder).status == "running"
    assert load_study(folder).status == "interrupted"


def test_there_is_one_writer(folder):
    arguments = load_study(folder), folder / "space.yaml"
    with open_storage(*arguments), pytest.raises(InputError, match="is running"), open_storage(*arguments):
        pass


@pytest.mark.parametrize("content", [None, "", "{\n", "[]\n"])
def test_a_damaged_journal_is_an_error_and_never_an_empty_study(folder, content):
    journal = folder / "trials.jsonl"
    journal.unlink() if content is None else journal.write_text(content)
    with pytest.raises(InputError, match="damaged"):
        load_study(folder)


@pytest.mark.optuna_export
def test_a_deleted_optuna_export_is_written_again(search, report):
    def exported():
        trials = optuna.load_study(study_name=None, storage="sqlite:///s/optuna.db").trials
        return [(trial.state, trial.values, trial.params) for trial in trials]

    search("--trials", 4, "--study", "s")
    before, result = exported(), report()
    Path("s/optuna.db").unlink()
    assert report() == result
    search("--trials", 4, "--study", "s")
    assert exported() == before and len(before) == len(result["trials"])


def test_exports_follow_each_change_and_rest_while_a_training_is_silent(search, monkeypatch):
    sound, polls, exported = InlinePool.poll, itertools.count(), []

    def poll(self, seconds):
        return sound(self) if next(polls) % 4 == 0 else ()

    monkeypatch.setattr(InlinePool, "poll", poll)
    monkeypatch.setattr("nasyolo.search.runner.POLL_SECONDS", 0)
    monkeypatch.setattr("nasyolo.search.runner.EXPORT_SECONDS", -1)
    monkeypatch.setattr("nasyolo.search.runner.write_architectures", exported.append)
    search("--trials", 2)
    assert len(InlinePool.jobs) < len(exported) < 2 * len(InlinePool.jobs)
