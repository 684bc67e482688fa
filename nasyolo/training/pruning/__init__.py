"""Structured pruning during fine-tuning. `trainer.PruningTrainer` is the entry."""
