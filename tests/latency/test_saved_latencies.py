import pytest
from helpers import architecture

from nasyolo.latency import TimingOptions
from nasyolo.latency.meters import meter_for
from nasyolo.latency.remote import SAVED_LATENCIES
from nasyolo.utils.hardware import CPU
from nasyolo.utils.observer import Observer


@pytest.mark.parametrize("content", ["null", "[]", '{"cut'])
def test_a_damaged_file_of_latencies_is_ignored(tmp_path, monkeypatch, content):
    monkeypatch.setattr("nasyolo.latency.command.LatencyCommand.time", lambda *_: 3.5)
    (tmp_path / SAVED_LATENCIES).write_text(content)
    meter = meter_for(TimingOptions(command="never run"), CPU, 3, Observer(), None)
    meter.keep_in(tmp_path)
    assert meter.glance(architecture("model: yolox-nano\nimgsz: 64\nlevels: p3")) == 3.5
