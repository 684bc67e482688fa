"""Architecture search for object detectors under a measured latency budget."""

__version__ = "0.10.0"
