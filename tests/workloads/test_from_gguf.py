import gguf
import numpy as np
import pytest

from gemmlab import ConfigError, Workload

BLOCK = {
    "token_embd.weight": ("Q8_0", 100, 256),
    "blk.0.attn_norm.weight": ("F32", 256),
    "blk.0.attn_q.weight": ("Q4_0", 64, 256),
    "blk.0.attn_k.weight": ("Q4_K", 64, 256),
    "blk.0.attn_v.weight": ("Q6_K", 64, 256),
    "blk.0.attn_output.weight": ("F16", 256, 64),
    "blk.0.ffn_up_exps.weight": ("BF16", 8, 32, 256),
    "output_norm.weight": ("F32", 256),
}


def write(path, tensors, architecture="llama", is_causal=True, **options):
    writer = gguf.GGUFWriter(path, architecture, **options)
    if not is_causal:
        writer.add_causal_attention(False)
    writer.add_expert_used_count(2)
    writer.add_expert_count(8)
    for name, (stored, *shape) in tensors.items():
        kind = gguf.GGMLQuantizationType[stored]
        data = np.zeros(gguf.quant_shape_to_byte_shape(shape, kind), np.uint8)
        writer.add_tensor(name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def layers_of(work):
    return [(x.source.m, x.source.n, x.source.k, x.precision, x.count) for x in work.layers]


def test_each_weight_matrix_is_a_product_in_its_own_format(tmp_path):
    work = Workload.from_gguf(write(tmp_path / "m.gguf", BLOCK), tokens=3)
    assert layers_of(work) == [
        (3, 64, 256, "q4_0", 2),
        (3, 64, 256, "q8_0", 1),
        (3, 256, 64, "mixed", 1),
        (1, 32, 256, "bf16", 6),
        (3, 100, 256, "q8_0", 1),
    ]
    assert work.precisions == ["q4_0", "q8_0", "mixed", "bf16", "q8_0"]
    assert work.problems[2].transposed == ("B",)
    assert work.left_out == {"element-wise weight": 2, "table lookup": 1, "Attention": 1}
    assert "Q4_K as q4_0, Q6_K as q8_0" in repr(work)


def test_the_token_table_is_only_a_lookup_where_the_output_has_its_own_weights(tmp_path):
    work = Workload.from_gguf(write(tmp_path / "m.gguf", BLOCK | {"output.weight": ("F32", 99, 8)}))
    assert layers_of(work)[4:] == [(1, 99, 8, "fp32", 1)]


def test_any_part_of_a_split_model_stands_for_all(tmp_path):
    whole = Workload.from_gguf(write(tmp_path / "whole.gguf", BLOCK))
    write(tmp_path / "m.gguf", BLOCK, split_max_tensors=4)
    first, second = sorted(tmp_path.glob("m-*.gguf"))
    assert Workload.from_gguf(second).layers == whole.layers
    second.unlink()
    with pytest.raises(ConfigError, match=r"m-00002-of-00002\.gguf is not beside it"):
        Workload.from_gguf(first)


@pytest.mark.parametrize("kept", [0, 3, 30, 300, -100])
def test_a_file_that_was_cut_short_is_named(tmp_path, kept):
    path = write(tmp_path / "m.gguf", BLOCK)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(ConfigError, match=r"m\.gguf is not a GGUF model, was cut short"):
        Workload.from_gguf(path)


@pytest.mark.parametrize(
    ("architecture", "is_causal", "heads"),
    [("lfm2", True, 1), ("t5", True, 1), ("t5encoder", True, 0), ("bert", False, 0)],
)
def test_a_tied_table_is_the_output_of_any_model_that_predicts_tokens(
    tmp_path, architecture, is_causal, heads
):
    tensors = {
        "token_embd.weight": ("F16", 100, 32),
        "blk.0.shortconv.conv.weight": ("F32", 32, 3),
        "blk.0.shortconv.in_proj.weight": ("F16", 96, 32),
        "enc.blk.0.attn_o.weight": ("F16", 32, 32),
    }
    work = Workload.from_gguf(write(tmp_path / "m.gguf", tensors, architecture, is_causal))
    assert [layer.source.n for layer in work.layers] == [96, 32, 100][: 2 + heads]
    assert work.left_out == {"table lookup": 1, "Conv": 1, "Attention": 1}


@pytest.mark.parametrize(
    "tensors",
    [
        {"blk.0.ffn_up_exps.weight": ("F16", 8, 16, 32)},
        {"blk.0.ffn_up_chexps.weight": ("F16", 8, 16, 32)},
        {f"blk.0.ffn_up.{expert}.weight": ("F16", 16, 32) for expert in range(8)},
    ],
)
@pytest.mark.parametrize(
    ("tokens", "shares"), [(1, [(1, 2)]), (5, [(2, 2), (1, 6)]), (12, [(3, 8)])]
)
def test_each_token_goes_to_two_of_eight_experts(tmp_path, tensors, tokens, shares):
    work = Workload.from_gguf(write(tmp_path / "m.gguf", tensors), tokens)
    assert [(layer.source.m, layer.count) for layer in work.layers] == shares
    assert {layer.source.batch for layer in work.layers} == {1}
    assert len(set(work.names)) == len(shares)


def test_filters_and_tables_of_positions_are_no_weight_matrices(tmp_path):
    tensors = {
        "v.sam.neck.2.weight": ("F16", 8, 8, 3, 3),
        "v.sam.blk.0.attn.pos_h.weight": ("F32", 27, 64),
        "resampler.pos_embd_k": ("F32", 27, 64),
        "a.blk.0.pos_bias_u": ("F32", 8, 64),
        "blk.0.attn_k_b.weight": ("F16", 4, 16, 32),
    }
    work = Workload.from_gguf(write(tmp_path / "m.gguf", tensors))
    assert [layer.title for layer in work.layers] == ["1×16×32, batch of 4, B transposed in mixed"]
    assert work.left_out == {"Conv": 1, "table lookup": 2, "element-wise weight": 1}
