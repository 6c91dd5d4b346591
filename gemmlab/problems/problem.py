"""What every kind of problem offers to the rest of the package."""

import hashlib
import json
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from gemmlab.arrays import Array
from gemmlab.problems.check import cell_errors, describe_cell
from gemmlab.problems.precision import Precision
from gemmlab.problems.reference import Reference, Tolerance


@dataclass(frozen=True)
class Probe:
    """A twin of some problem, with operands that a right kernel sums without any rounding."""

    problem: "Problem"
    name: str
    suspect: str
    relative_slack: float = 0.0  # a mean's one division is the only inexact step

    def fault(self, output: Array) -> str | None:
        """What is wrong with `output`, or None if it is exact."""
        expected = self._expected
        errors = cell_errors(output.reshape(-1), expected)
        wrong = np.flatnonzero(errors > self.relative_slack * np.nan_to_num(np.abs(expected)))
        if not wrong.size:
            return None
        return (
            f"the exact {self.name} probe fails in {wrong.size:,} of {output.size:,} cells "
            f"({describe_cell(output, expected, int(wrong[0]))}): {self.suspect}"
        )

    @cached_property
    def _expected(self) -> Array:
        return self.problem.with_numpy("float32").reshape(-1)


class Problem(ABC):
    """Read-only operands with their cached references."""

    kind: ClassVar[str]
    #: The shape of the result.
    shape: tuple[int, ...]
    #: The call that makes this problem again, if it needs none of the user's arrays.
    recipe: str | None = None

    def __init__(self) -> None:
        self.identity = uuid.uuid4().hex
        self._references: dict[str, Reference] = {}
        self._probes: dict[str, tuple[Probe, ...]] = {}
        self._sealed = True

    def __setattr__(self, name: str, value: object) -> None:
        # A change would leave cached references and uploads stale.
        if getattr(self, "_sealed", False) and name != "recipe":
            raise AttributeError(f"a problem is read-only; make a new one to change {name}")
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        # Cached references hold closures over this very object.
        return vars(self) | {"_references": {}, "_probes": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for values in self.operands.values():
            values.flags.writeable = False

    @property
    @abstractmethod
    def operands(self) -> dict[str, Array]:
        """The arrays that reach the result, by the names of their arguments."""

    @property
    @abstractmethod
    def flops(self) -> int: ...

    @abstractmethod
    def bytes_moved(self, precision: Precision) -> int:
        """The least traffic possible: each input read once, the result written once."""

    @abstractmethod
    def output_dtype(self, precision: Precision) -> str: ...

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """Everything but the operands' values, ready for JSON."""

    @abstractmethod
    def with_numpy(self, storage: str) -> Array:
        """The answer in float64, from the inputs as `storage` holds them."""

    @abstractmethod
    def assemble(self, computed: Array, precision: Precision) -> Array:
        """Give the kernels' canonical output the shape and order that the user asked for."""

    @abstractmethod
    def miniature(self) -> Self:
        """A small ragged problem with the same options, on which to probe cheaply."""

    @abstractmethod
    def _compute_reference(self, storage: str) -> Reference: ...

    @abstractmethod
    def _make_probes(self, precision: Precision) -> Iterator[Probe]: ...

    def reference(self, precision: Precision) -> Reference:
        if precision.storage not in self._references:
            with np.errstate(all="ignore"):
                self._references[precision.storage] = self._compute_reference(precision.storage)
        return self._references[precision.storage]

    def tolerance(self, precision: Precision, half_stores: int = 0) -> Tolerance:
        half_output = self.output_dtype(precision) == "float16"
        return Tolerance(self.reference(precision), precision, half_output, half_stores)

    def probes(self, precision: Precision) -> tuple[Probe, ...]:
        if precision.name not in self._probes:
            self._probes[precision.name] = tuple(self._make_probes(precision))
        return self._probes[precision.name]

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the settings and the values, the same in every process."""
        digest = hashlib.sha256(json.dumps(self.settings(), sort_keys=True).encode())
        for name, values in self.operands.items():
            digest.update(f"{name}{values.shape}{values.dtype.str}".encode())
            digest.update(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)
        return digest.hexdigest()

    def __repr__(self) -> str:
        return f"<{self}>"
