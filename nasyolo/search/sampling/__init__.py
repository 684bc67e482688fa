"""Chooses the next candidates. `proposer.propose` is the entry point."""
