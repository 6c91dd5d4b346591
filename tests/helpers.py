import copy
import json
from pathlib import Path

import numpy as np
import pytest

import gemmlab
from gemmlab.kernels.catalogue import find_variant

GOLDEN = json.loads(Path(__file__).with_name("layout-vectors.json").read_text())


def device_for(backend):
    for device in gemmlab.devices():
        if device.backend == backend:
            return device
    pytest.skip(f"no {backend} device; `gemmlab doctor` says what to install")


def golden_array(entry):
    return np.array(entry["data"], np.float32).reshape(entry["shape"])


def golden_layout(name):
    return next(entry for entry in GOLDEN["layouts"] if entry["name"] == name)


def signs(*shape, seed=0):
    """Random ±1, whose sums are exact in every precision."""
    return np.random.default_rng([seed, *shape]).choice(np.float32([-1, 1]), shape)


def with_bug(name, old, new):
    """A built-in variant with `old` replaced by `new` in its source."""
    original = find_variant(name)

    def read(filename):
        source = original.read(filename)
        assert old in source, f"{old!r} is no longer in {filename}"
        return source.replace(old, new)

    buggy = copy.copy(original)
    buggy.read = read
    return buggy
