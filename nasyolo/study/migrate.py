"""Converts studies of formats 1 to 5 to the current one, in memory. No other module knows these formats."""

import json
import sqlite3
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from typing import Any

# What a study means by a setting that its format did not have.
MISSING_SETTINGS: dict[str, Any] = {
    "survey_unsteadiness": 0.0,
    "images": None,
    "val_boxes": {},
    "held_out": False,
    "narrows_weights": False,
    "proxy_images": None,
    "chip": None,
    "class_widths": None,
    "typical": None,
    "leaked_images": 0,
    "handling": [],
    "scored_in": "fp32",
}


def is_needed(version: int) -> bool:
    """Later formats lack only fields that have defaults."""
    return version < 6


def upgrade_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    settings = MISSING_SETTINGS | manifest["settings"]
    settings["baseline_spread"] = settings.pop("survey_unsteadiness")
    return {"settings": settings, "baseline_costs": manifest["survey"]}


def read_changes(folder: Path) -> list[dict[str, Any]]:
    """Read the results from the user attributes in Optuna's database, as one line of today's journal."""
    with closing(sqlite3.connect((folder / "optuna.db").resolve(strict=True), timeout=30)) as database:
        first_records = database.execute("SELECT value_json FROM trial_user_attributes WHERE key = 'nasyolo'")
        records = [json.loads(text) for (text,) in first_records]
        rows = database.execute("SELECT key, value_json FROM study_user_attributes")
        attributes = {key: json.loads(text) for key, text in rows}
        params: dict[int, dict[str, str]] = defaultdict(dict)
        query = "SELECT number, param_name, param_value, distribution_json FROM trial_params NATURAL JOIN trials"
        for number, name, index, distribution in database.execute(query):
            params[number][name] = json.loads(distribution)["attributes"]["choices"][int(index)]
    # Optuna freezes a finished trial, so later records of it were attributes of the study.
    records += [record for key, record in attributes.items() if key.startswith("nasyolo.trial.")]
    finals = attributes.get("nasyolo.finals", {})
    finals["spread"] = finals.pop("unsteadiness", 0.0)
    change = {
        "trials": [{"screening": None, "runs": [], "params": params[record["number"]]} | record for record in records],
        "unfinished": finals.pop("unfinished", False),
        "finals": finals,
        "user_models": [record for key, record in attributes.items() if key.startswith("nasyolo.yours")],
    }
    return [change]
