import sys

import numpy as np
import pytest

from ngnn.runtime.runtime import Runtime


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can reset the peak")
def test_a_jobs_peak_memory_leaves_out_earlier_jobs():
    first = Runtime.start("cpu", "float32")
    before = first.peak_memory_mb()
    np.ones(300 * 2**20, np.uint8)
    assert first.peak_memory_mb() == pytest.approx(before + 300, abs=60)
    assert Runtime.start("cpu", "float32").peak_memory_mb() == pytest.approx(before, abs=60)
