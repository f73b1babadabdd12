import numpy as np
import polars as pl

from polars_scale.kernels import buffers

N = 1_000_000


def test_memory_is_reused_only_after_its_last_view_is_gone():
    buffers.trim()
    first = buffers.copy(np.ones(N))
    address, view = first.ctypes.data, pl.Series(first[10:])[5:]
    del first
    second = buffers.copy(np.zeros(N))
    assert second.ctypes.data != address
    assert view.min() == 1
    del view
    assert buffers.empty(N).ctypes.data == address or not buffers._expiry.is_alive()
