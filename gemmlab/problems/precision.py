"""Storage and sums are separate choices; a precision names one of each."""

from dataclasses import dataclass

from gemmlab.errors import ConfigError


@dataclass(frozen=True)
class Precision:
    name: str
    storage: str
    sums: str

    @property
    def half_storage(self) -> bool:
        return self.storage == "float16"

    @property
    def half_sums(self) -> bool:
        return self.sums == "float16"


PRECISIONS = {
    "fp32": Precision("fp32", storage="float32", sums="float32"),
    "mixed": Precision("mixed", storage="float16", sums="float32"),
    "fp16": Precision("fp16", storage="float16", sums="float16"),
}


def find_precision(name: object) -> Precision:
    if not isinstance(name, str) or name not in PRECISIONS:
        raise ConfigError(
            f"there is no precision {name!r}; choose 'fp32', 'mixed' (half storage, float32 sums) "
            "or 'fp16' (half storage and sums)"
        )
    return PRECISIONS[name]
