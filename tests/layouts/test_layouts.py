"""Every layout: the published vectors, round trips, and formulas that match the packing."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gemmlab import ConfigError
from gemmlab.layouts import row_major
from gemmlab.layouts.channels import channel_buffer, channel_image, channel_pitch
from gemmlab.layouts.panels import column_panels, row_panels
from gemmlab.layouts.strided import StridedLayout
from gemmlab.layouts.tiles import tiled_a, tiled_b, tiled_c
from tests.helpers import GOLDEN, golden_array

PUBLISHED = {
    "tile4_a": tiled_a(1, 5, 7),
    "tile4_b": tiled_b(1, 7, 9),
    "tile4_c": tiled_c(1, 5, 9),
    "batched_tile4_a": tiled_a(2, 5, 7),
    "batched_tile4_b": tiled_b(2, 7, 9),
    "batched_tile4_c": tiled_c(2, 5, 9),
    "pack1_buffer": channel_buffer(3, 19, 1, channel_pitch(19, 4)),
    "pack4_buffer": channel_buffer(8, 19, 4, channel_pitch(19, 16)),
    "pack8_buffer": channel_buffer(16, 19, 8, channel_pitch(19, 32)),
    "pack8_buffer_loose": channel_buffer(16, 10, 8, 12),
    "pack8_image": channel_image(16, 19, 8, 19),
    "pack8_image_2d": channel_image(16, 9, 8, 3),
    "interleave4_f32": row_panels(1, 5, 9, 4, padded_k=12),
    "interleave4_f16": row_panels(1, 5, 9, 4, padded_k=16),
    "transpose1xw_f32": column_panels(1, 9, 10, 4),
    "transpose1xw_f16": column_panels(1, 9, 10, 8),
}

SIZE, BATCH, PACK = st.integers(0, 11), st.integers(0, 3), st.sampled_from([1, 4, 8])
BLOCKED = {
    "tiled_a": st.builds(tiled_a, BATCH, SIZE, SIZE),
    "tiled_b": st.builds(tiled_b, BATCH, SIZE, SIZE),
    "tiled_c": st.builds(tiled_c, BATCH, SIZE, SIZE),
    "row_panels": st.builds(row_panels, BATCH, SIZE, SIZE, st.integers(2, 6), SIZE),
    "column_panels": st.builds(column_panels, BATCH, SIZE, SIZE, st.integers(2, 8)),
    "channel_buffer": st.builds(channel_buffer, SIZE, SIZE, PACK, st.integers(11, 14)),
    "channel_image": st.builds(channel_image, SIZE, SIZE, PACK, st.integers(1, 12)),
    "row_major": st.builds(
        row_major,
        st.fixed_dictionaries({"g": BATCH, "m": SIZE, "n": SIZE}),
        st.fixed_dictionaries({}, optional={"m": st.just(12), "n": st.just(16)}),
    ),
}


def numbered(shape):
    return np.arange(1.0, 1 + np.prod(shape)).reshape(shape)


def by_printed_formula(layout, index=None):
    """The packed coordinates that a reader gets by typing in what the views print."""
    names = dict(zip(layout.axes, np.indices(layout.shape), strict=True), index=index)
    formulas = [part.split(" = ")[1] for part in str(layout).split(", ")]
    return tuple(np.broadcast_to(eval(text, names), layout.shape) for text in formulas)


@pytest.mark.parametrize("entry", GOLDEN["layouts"], ids=lambda entry: entry["name"])
def test_the_published_vectors(entry):
    layout = PUBLISHED[entry["name"]]
    logical = golden_array(entry["logical"]).reshape(layout.shape)
    packed = golden_array(entry["packed"])
    assert ", ".join(layout.packed_axes) == entry["packed_axes"]
    np.testing.assert_array_equal(layout.pack(logical), packed, strict=True)
    np.testing.assert_array_equal(layout.unpack(packed), logical, strict=True)


def test_the_worked_example_of_packed_channels():
    assert channel_buffer(16, 10, 8, 10).address(11, 3) == 107
    assert channel_image(16, 10, 8, 10).locate(11, 3) == (1, 0, 6, 3)


@pytest.mark.parametrize(
    ("length", "pack_bytes", "multiple", "pitch"),
    [(19, 4, 1, 20), (19, 2, 1, 24), (19, 8, 1, 20), (19, 32, 1, 19), (19, 4, 3, 24), (0, 4, 1, 0)],
)
def test_a_channel_pitch_is_whole_16_bytes(length, pack_bytes, multiple, pitch):
    assert channel_pitch(length, pack_bytes, multiple) == pitch


@pytest.mark.parametrize("kind", BLOCKED)
@settings(max_examples=60)
@given(data=st.data())
def test_packing_locating_and_identifying_agree(kind, data):
    layout = data.draw(BLOCKED[kind])
    logical = numbered(layout.shape)
    packed = layout.pack(logical, padding=-1)
    assert packed.shape == layout.packed_shape
    assert packed.flags.c_contiguous
    np.testing.assert_array_equal(layout.unpack(packed.ravel()), logical, strict=True)
    np.testing.assert_array_equal(packed[layout.locate(*np.indices(layout.shape))], logical)
    np.testing.assert_array_equal(packed[by_printed_formula(layout)], logical)

    index, inside = layout.identify(*np.indices(layout.packed_shape))
    np.testing.assert_array_equal(inside, packed != -1)
    np.testing.assert_array_equal(logical[tuple(i[inside] for i in index)], packed[inside])
    if not layout.rearranges:
        np.testing.assert_array_equal(packed.ravel(), logical.ravel())


@st.composite
def strided_layouts(draw):
    """Any strides, even overlapping ones, in a buffer that holds them all."""
    shape = {axis: draw(st.integers(1, 4)) for axis in "gmk"}
    strides = [draw(st.integers(-9, 9)) for _ in shape]
    index = draw(st.none() | st.lists(st.integers(-3, 4), min_size=shape["g"], max_size=shape["g"]))
    return StridedLayout(shape, strides, 201, offset=100, index=index)


@settings(max_examples=200)
@given(layout=strided_layouts())
def test_strided_packing_locating_and_identifying_agree(layout):
    g, m, k = np.indices(layout.shape)
    slots = g if layout.index is None else layout.index[g]
    addresses = 100 + slots * layout.strides[0] + m * layout.strides[1] + k * layout.strides[2]
    np.testing.assert_array_equal(layout.address(g, m, k), addresses)
    np.testing.assert_array_equal(by_printed_formula(layout, layout.index)[0], addresses)

    memory = np.arange(201.0)
    used = np.isin(memory, addresses)
    np.testing.assert_array_equal(layout.unpack(memory), addresses)
    np.testing.assert_array_equal(layout.pack(addresses, padding=-1), np.where(used, memory, -1))

    index, inside = layout.identify(np.arange(201))
    np.testing.assert_array_equal(inside, used)
    first_cells = np.unique(addresses, return_index=True)[1]
    np.testing.assert_array_equal(np.ravel_multi_index(index, layout.shape)[used], first_cells)


def test_a_huge_view_is_identified_without_a_table_of_its_addresses():
    side = 1 << 20
    shape, strides = {"g": 1, "m": side, "k": side}, (0, -2, 2 * side)
    layout = StridedLayout(shape, strides, 2 * side**2, offset=2 * side - 1)
    address = layout.address(0, 5, side - 7)
    index, inside = layout.identify([address, address - 1])
    assert [axis[0] for axis in index] == [0, 5, side - 7]
    assert inside.tolist() == [True, False]


def test_an_empty_strided_layout_is_all_padding():
    layout = StridedLayout({"g": 1, "m": 2, "k": 0}, (0, 0, 1), 3)
    assert layout.pack(np.empty((1, 2, 0)), padding=7).tolist() == [7, 7, 7]
    assert layout.unpack(np.ones(3)).shape == (1, 2, 0)
    assert not layout.identify(np.arange(3))[1].any()


@pytest.mark.parametrize(
    ("strides", "options", "reach"),
    [
        ((6, 3, 1), {"offset": 1}, "1 to 12"),
        ((6, -3, 1), {}, "-3 to 8"),
        ((6, 3, 1), {"index": [0, 2]}, "0 to 17"),
    ],
)
def test_strides_that_leave_the_buffer_are_refused(strides, options, reach):
    with pytest.raises(ConfigError, match=f"addresses {reach} in a buffer of 12 cells"):
        StridedLayout({"g": 2, "m": 2, "k": 3}, strides, 12, **options)


def test_different_maps_have_different_reprs():
    """A repr names an upload in the worker's cache, so a long list must not be abbreviated."""
    shape, index = {"g": 5000, "m": 1, "k": 1}, np.zeros(5000, int)
    first = StridedLayout(shape, (1, 0, 0), 2, index=index)
    index[2500] = 1
    assert repr(first) != repr(StridedLayout(shape, (1, 0, 0), 2, index=index))
    assert len({repr(layout) for layout in PUBLISHED.values()}) == len(PUBLISHED)
