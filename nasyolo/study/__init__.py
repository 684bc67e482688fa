"""A study: its settings, its trials and what they show. Nothing here imports torch or Optuna."""

from nasyolo.study.records import Settings, Trial
from nasyolo.study.study import Study

__all__ = ["Settings", "Study", "Trial"]
