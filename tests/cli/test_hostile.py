from pathlib import Path

import pytest
from hostile import CASES


@pytest.mark.parametrize("name", CASES)
def test_it_is_refused_or_read_harmlessly(nasyolo, name):
    make, refusal = CASES[name]
    result = nasyolo(*make(), status=2 if refusal else 0)
    assert (refusal or "No problems") in result.output
    assert not Path("harm").exists()
