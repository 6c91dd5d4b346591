"""The weight matrices of a GGUF model, as llama.cpp multiplies by them."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import gguf

from gemmlab.errors import ConfigError
from gemmlab.workloads.shapes import GemmShape, Model, NamedShape

_PRECISIONS = {"F32": "fp32", "F16": "mixed", "BF16": "bf16", "Q8_0": "q8_0", "Q4_0": "q4_0"}
_BITS_PER_WEIGHT = {"q4_0": 4.5, "q8_0": 8.5, "mixed": 16, "fp32": 32}
#: Tensors with several axes that are no operand of a plain product, by llama.cpp's names for them.
_OTHER_USES = {
    "Conv": r"conv(?!\.(in|out)_proj)|patch_embd",
    "table lookup": r"(token|position|pos)_emb|token_types|embed_tokens|attn_rel_b|\.pos_[hw]\.",
    "element-wise weight": r"norm|_lerp|time_mix_(first|decay)\.|ssm_[ad]$|bias|\.scale$",
}
_ATTENTION_OUTPUT = re.compile(r"attn_o(ut|utput)?\.weight$")
#: Experts are stacked in one tensor. Older files have a numbered tensor for each.
_EXPERTS = re.compile(r"exps\.|ffn_(?:gate|up|down)\.(\d+)\.weight$")
_PART = re.compile(r"-\d{5}-of-(\d{5})\.gguf$")


def read_model(path: Path, tokens: int) -> Model:
    readers = [*map(_reader, _parts(path))]
    tensors = {tensor.name: tensor for reader in readers for tensor in reader.tensors}
    model = Model()
    used, experts = (_setting(readers[0], key) for key in ("expert_used_count", "expert_count"))
    for name, tensor in tensors.items():
        use = next((use for use, names in _OTHER_USES.items() if re.search(names, name)), None)
        if len(tensor.shape) == 1:
            use = "element-wise weight"
        if use or len(tensor.shape) == 4:
            model.left_out[use or "Conv"] += 1
        elif found := _EXPERTS.search(name):
            count = (experts or 1) if found[1] else _sizes(tensor)[2]
            # Each token goes to a few experts. They are taken to share the tokens evenly.
            rows, extra = divmod(tokens * (used or count), count)
            held = [int(found[1])] if found[1] else range(count)
            shares = Counter(rows + (number < extra) for number in held)
            for label, (m, times) in zip(("", " (a token less)"), shares.items(), strict=False):
                if m:
                    _add_product(model, name + label, tensor, m, times=times)
        else:
            _add_product(model, name, tensor, tokens, batch=_sizes(tensor)[2])
        if _ATTENTION_OUTPUT.search(name):  # scores and context have no weights to size them
            model.left_out["Attention"] += 1
    table = tensors.get("token_embd.weight")
    if table and "output.weight" not in tensors and _predicts_tokens(readers[0]):
        _add_product(model, "output (the token table again)", table, tokens)
    if not model.layers:
        raise ConfigError(f"{path} has no weight matrix among its {len(tensors):,} tensors")
    return model


def _predicts_tokens(reader: Any) -> bool:
    """An encoder or a model of embeddings ends before the product with the vocabulary."""
    name = reader.get_field("general.architecture")
    is_encoder = bool(name) and name.contents().endswith("encoder")
    is_causal = _setting(reader, "attention.causal") != 0
    return is_causal and not is_encoder and not _setting(reader, "pooling_type")


def _sizes(tensor: Any) -> tuple[int, ...]:
    """K, N, and how many such matrices it stacks."""
    return (*map(int, tensor.shape), 1, 1)[:3]


def _add_product(
    model: Model, name: str, tensor: Any, m: int, *, batch: int = 1, times: int = 1
) -> None:
    k, n, _ = _sizes(tensor)
    shape, stored = GemmShape(m, n, k, batch, transpose_b=True), tensor.tensor_type
    if not (precision := _PRECISIONS.get(stored.name)):
        weights, size = gguf.GGML_QUANT_SIZES[stored]
        gaps = {each: abs(bits - 8 * size / weights) for each, bits in _BITS_PER_WEIGHT.items()}
        precision = model.stand_ins[stored.name] = min(gaps, key=gaps.__getitem__)
    model.layers.append(NamedShape(name, shape, times, precision))


def _parts(path: Path) -> list[Path]:
    """A large model comes in numbered files. Any of them stands for all."""
    if not (found := _PART.search(path.name)):
        return [path]
    stem, count = path.name[: found.start()], int(found[1])
    parts = [path.with_name(f"{stem}-{n:05}-of-{count:05}.gguf") for n in range(1, count + 1)]
    if missing := [part for part in parts if not part.is_file()]:
        raise ConfigError(f"{path} is one of {count} parts, and {missing[0].name} is not beside it")
    return parts or [path]


def _reader(path: Path) -> Any:
    try:
        return gguf.GGUFReader(path)  # it maps the file, and reads no weight
    except (ValueError, LookupError, OverflowError) as error:
        raise ConfigError(
            f"{path} is not a GGUF model, was cut short, or is newer than the gguf package: {error}"
        ) from None


def _setting(reader: Any, name: str) -> int | None:
    """A number that is stored under the model's architecture, such as llama.expert_used_count."""
    fields = (field for key, field in reader.fields.items() if key.partition(".")[2] == name)
    return next((int(field.parts[-1][0]) for field in fields), None)
