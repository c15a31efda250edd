import numpy as np
import pytest

torch = pytest.importorskip("torch")

from ground_tools.datasets import optical  # noqa: E402
from ground_tools.train.optical import ember_scar  # noqa: E402
from ground_tools.train.optical.scar_tiles import ScarTiles  # noqa: E402


def test_fusing_keeps_the_function_and_leaves_no_normalisation():
    torch.manual_seed(0)
    learner, contrasts, tiles = ember_scar.ScarNet(batch_norm=True), torch.randn(5, 5), torch.randn(4, 5, 32, 32)
    mixed = torch.einsum("cb,nbhw->nchw", contrasts, tiles)
    learner(mixed)
    flown = ember_scar._fused(learner.eval(), contrasts)
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in flown.modules())
    assert flown(tiles).shape == (4, 1, 16, 16)
    assert torch.allclose(flown(tiles), learner(mixed), atol=1e-5)


def test_labels_stay_on_their_pixels_through_the_augmentation(data):
    tiles = ScarTiles([optical.load("calfire-AMORUSO_20240625")])
    reflectance, labels = tiles.draw(np.random.default_rng(0), 64, 32, 2)
    nir = reflectance[..., 3]
    assert np.isnan(labels[np.isnan(nir)]).all()
    assert np.percentile(nir[labels == 1], 80) < np.percentile(nir[labels == 0], 20)
