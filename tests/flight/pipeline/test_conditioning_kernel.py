"""Each loop of the kernel, with and without bounds checks, against a plain reference."""

import numpy as np
import pytest

from flightsw.base.kernels import checked
from flightsw.pipeline import conditioning_kernel


@pytest.fixture(params=[conditioning_kernel, checked(conditioning_kernel)], ids=["flight", "checked"])
def kernel(request):
    return request.param


@pytest.mark.parametrize("shape", [(0, 5), (1, 1), (7, 301)])
def test_keep_present(kernel, shape):
    random = np.random.default_rng(1)
    counts, mask = random.integers(0, 3, shape, np.uint16), random.random(shape) < 0.7
    expected = mask & (counts != 0)
    kernel.keep_present(counts, mask)
    assert np.array_equal(mask, expected)
