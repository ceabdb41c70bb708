import platform

import numpy as np
import psutil
import pytest

from ngnn import bags, nn
from ngnn.ops.cpu.process import keep_freed_memory, release_freed_memory
from tests.helpers import assorted, batcher, flat, make

MB = 2**20


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc takes the advice")
@pytest.mark.parametrize(("memory_gb", "kept"), [(1, True), (0.1, False)])
def test_freed_memory_is_kept_only_within_the_budget(memory_gb, kept):
    graphs, policy, process = flat(assorted()), bags.Ego(2), psutil.Process()
    made = batcher(make(nn.Nested, graphs, policy), graphs, policy)
    made.batch(np.arange(4), training=True)  # loads the kernels
    keep_freed_memory()
    release_freed_memory()
    made = batcher(make(nn.Nested, graphs, policy), graphs, policy, memory_gb=memory_gb)
    before = process.memory_info().rss
    np.ones(300 * MB, np.uint8)  # freed at once

    made.batch(np.arange(4), training=True)

    assert (process.memory_info().rss - before > 200 * MB) == kept
    release_freed_memory()
