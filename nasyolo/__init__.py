"""Architecture search for object detectors under a measured latency budget."""

__version__ = "0.11.0"
