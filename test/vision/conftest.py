import numpy as np
import pytest
from safetensors.numpy import save_file

from rtrl_ros.vision.stem import SHAPES, Stem


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """A folder as the hub lays it out. Random filters are enough for plain pictures."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("model")
    weights = {name: np.full(shape, name.endswith(("weight", "var")), "f4") for name, shape in SHAPES.items()}
    weights["conv1.weight"] = rng.normal(0, 0.1, SHAPES["conv1.weight"]).astype("f4")
    save_file(weights | {"fc.bias": np.zeros(1000, "f4")}, folder / "model.safetensors")
    return folder


@pytest.fixture
def encoded(monkeypatch):
    """The pictures that the network has been run on, but for the blank one that warms it up."""
    pictures, maps = [], Stem.maps

    def spy(stem, picture):
        pictures.extend([picture.tobytes()] * bool(picture.any()))
        return maps(stem, picture)

    monkeypatch.setattr(Stem, "maps", spy)
    return pictures
