"""Trains a study on a Ray cluster. Nothing outside this package imports Ray, and only `--ray` imports this."""

import os

from nasyolo.utils.extras import extra

# Ray reads this as it loads. Otherwise a call made after the connection has closed would start a cluster of its own.
os.environ.setdefault("RAY_ENABLE_AUTO_CONNECT", "0")
# At a port where something else listens, its twenty attempts to connect would take ten minutes.
os.environ.setdefault("RAY_gcs_server_port_wait_time_s", "1")
extra("ray")
