"""Measures what a call leaves in memory."""

import gc
import tracemalloc

import numpy as np


def bytes_of_arrays(work):
    """The bytes of the arrays that `work` makes, and that it or its result still holds."""
    tracemalloc.start()
    try:
        _held = work()
        gc.collect(1)
        traces = tracemalloc.take_snapshot().traces
    finally:
        tracemalloc.stop()
    return sum(trace.size for trace in traces if trace.domain == np.lib.tracemalloc_domain)
