import numpy as np
import pytest

torch = pytest.importorskip("torch")

from ground_tools.datasets import optical  # noqa: E402
from ground_tools.train.layers import batch_normalised  # noqa: E402
from ground_tools.train.optical import scar_tiles, spectra  # noqa: E402
from ground_tools.train.optical.ember_fire import FireNet  # noqa: E402
from ground_tools.train.optical.ember_scar import ScarNet  # noqa: E402
from ground_tools.train.optical.scar_ground import NIR, ScarGround  # noqa: E402


@pytest.mark.parametrize(("design", "side", "core"), [(ScarNet, 24, 16), (FireNet, 16, 4)])
def test_the_flown_network_equals_the_trained_one_and_has_no_normalisation(design, side, core):
    torch.manual_seed(0)
    network, contrasts, tiles = design(), torch.randn(6, 6), torch.randn(4, 6, side, side)
    mixed = torch.einsum("cb,nbhw->nchw", contrasts, tiles)
    with batch_normalised(network):
        network(mixed)
        expected = network.eval()(mixed)
    spectra.mix_inputs(network.first_layers, contrasts)
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in network.modules())
    assert expected.shape == (4, 1, core, core)
    torch.testing.assert_close(network(tiles), expected, atol=1e-4, rtol=1e-4)


def test_a_landscape_that_is_left_out_lends_only_its_scars_and_their_labels_move_with_them(data):
    samples = [optical.load(name) for name in ("calfire-AMORUSO_20240625", "bigearthnet-75_43")]
    ground, rng = ScarGround(samples, without="california"), np.random.default_rng(0)
    assert ground.has("movable scar") and not ground.has("scar")
    reflectance, labels = scar_tiles.draw_tiles(scar_tiles.compose_tiles(ground, rng, 100, 24, 2), rng, 100)
    nir = reflectance[..., NIR]
    assert np.isnan(labels[np.isnan(nir)]).all()
    assert np.percentile(nir[labels == 1], 80) < np.percentile(nir[labels == 0], 20)
