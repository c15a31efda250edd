import dataclasses
import shutil

import pytest

from flightsw.base.errors import InputError
from flightsw.bundle import Bundle
from flightsw.config.profile import BUILT_IN
from ground_tools.datasets.provenance import read_provenance
from ground_tools.models.export.bundling import CARD, HeadFiles, write_bundle

SHIPPED = Bundle.load(BUILT_IN / "models" / "embernet")


def head_files(name, label="fire", **more):
    """The shipped fire network, under any name and label."""
    head = SHIPPED.heads[0]
    head = dataclasses.replace(head, name=name, targets=(dataclasses.replace(head.targets[0], label=label),))
    return HeadFiles(head, {"tflite": SHIPPED.folder / "fire.tflite"}, f"About {name}.", **more)


def test_a_new_head_replaces_only_the_one_with_its_label(tmp_path):
    write_bundle(tmp_path, [head_files("old", held_out_fold=0), head_files("burnt", "scar", held_out_fold=1)], "mine")
    (tmp_path / "notes.txt").write_text("mine")
    bundle = write_bundle(tmp_path, [head_files("new")])
    assert (bundle.manifest.name, [head.name for head in bundle.heads]) == ("mine", ["new", "burnt"])
    assert read_provenance(tmp_path).held_out_folds == {"burnt": 1}
    card = (tmp_path / CARD).read_text()
    assert "About new." in card and "About burnt." in card and "old" not in card
    assert not list(tmp_path.glob("old*")) and (tmp_path / "notes.txt").read_text() == "mine"
    assert 0 < bundle.heads[0].working_set_mib < 2


def test_a_users_file_is_never_replaced(tmp_path):
    (tmp_path / "fire.tflite").write_text("mine")
    with pytest.raises(InputError, match="in the way"):
        write_bundle(tmp_path, [head_files("fire")])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_model_of_the_wrong_shape_leaves_the_bundle_whole(tmp_path):
    folder = shutil.copytree(SHIPPED.folder, tmp_path / "bundle")
    files = head_files("fire")
    narrow = dataclasses.replace(files.head, channels=files.head.channels[1:])
    with pytest.raises(InputError, match="takes inputs shaped"):
        write_bundle(folder, [dataclasses.replace(files, head=narrow)])
    assert Bundle.load(folder).digest == SHIPPED.digest


def test_a_heads_name_cannot_leave_the_folder(tmp_path):
    with pytest.raises(InputError, match="name must be"):
        write_bundle(tmp_path / "bundle", [head_files("../fire")])


def test_a_bundle_claims_only_the_pixel_sizes_that_all_of_its_heads_know(tmp_path):
    fire, scar = head_files("fire", pixel_size_m=(20, 60)), head_files("burnt", "scar", pixel_size_m=(15, 45))
    assert write_bundle(tmp_path, [fire, scar]).manifest.pixel_size_m == (20, 45)
    assert write_bundle(tmp_path, [fire]).manifest.pixel_size_m == (20, 45)
    with pytest.raises(InputError, match="no common pixel size"):
        write_bundle(tmp_path, [head_files("fire", pixel_size_m=(300, 1000))])
