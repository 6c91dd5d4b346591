"""The tiling picture: how a launch's work is dealt out to workgroups and work-items."""

from functools import cached_property
from typing import Any

import numpy as np

from gemmlab.kernels.blueprint import Blueprint, Stage
from gemmlab.kernels.footprint import ReductionFootprint
from gemmlab.kernels.own.kernel import OwnKernel
from gemmlab.kernels.own.local_arrays import local_arrays
from gemmlab.kernels.variant import Setting
from gemmlab.views.grids import fills
from gemmlab.views.grids.owners import launch_rank
from gemmlab.views.grids.panel import Panel
from gemmlab.views.grids.picture import Picture
from gemmlab.views.grids.product_tiling import ProductTiling
from gemmlab.views.grids.reduction_tiling import ReductionTiling
from gemmlab.views.grids.scene import Control, Fact, Scene, State, choice
from gemmlab.views.grids.sheets import folded_sheet, window_on
from gemmlab.views.grids.statistics import busy_in_last_group, launch_facts

_INSET_ROOM = 200, 72


class TilingPicture(Picture):
    def __init__(self, setting: Setting[Any], blueprint: Blueprint) -> None:
        self.setting = setting
        variant = setting.variant
        code = variant.program.code if isinstance(variant, OwnKernel) else ""
        arrays = [each.name for each in local_arrays(code)]
        self._launches = [_Launch(blueprint, s, arrays) for s in blueprint.stages if s.footprint]

    def scene(self, state: State) -> Scene:
        scene = Scene("empty", f"Tiling of {self.setting.config.variant}", self.subtitle)
        number = state.option("launch", len(self._launches))
        if not self._launches or self._launches[number].has_no_output:
            scene.note = "The result is empty, so no work-item has anything to do."
            return scene
        launch = self._launches[number]
        scene.controls = [self._launch_control(number)]
        scene.facts_title, scene.facts = "Computed, not measured", launch.facts
        scene.inset = launch.last_group
        scene.detail = {"rank": launch_rank(launch.stage)}
        launch.tiling.fill_in(scene, state)
        scene.explain_sampling()
        return scene

    def _launch_control(self, number: int) -> Control:
        if self.setting.problem.kind == "reduce":
            names = [each.stage.launch.stage for each in self._launches]
            return Control("launch", "Pass", "slider", number, len(names), names)
        return choice("launch", "Launch", number, [each.output for each in self._launches])


class _Launch:
    """What is worked out once for a stage."""

    def __init__(self, blueprint: Blueprint, stage: Stage, own_arrays: list[str]) -> None:
        assert stage.footprint
        self._own_arrays = own_arrays
        self._blueprint, self.stage, self.output = blueprint, stage, stage.footprint.output

    @property
    def has_no_output(self) -> bool:
        return self.stage.launch.is_empty or 0 in self._blueprint.tensor(self.output).layout.shape

    @cached_property
    def tiling(self) -> ProductTiling | ReductionTiling:
        if isinstance(self.stage.footprint, ReductionFootprint):
            return ReductionTiling(self._blueprint, self.stage.footprint)
        return ProductTiling(self._blueprint, self.stage)

    @cached_property
    def facts(self) -> list[Fact]:
        return launch_facts(self._blueprint, self.stage, self._own_arrays)

    @cached_property
    def last_group(self) -> Panel | None:
        """Its items, if some idle: not every idle item has a place in the matrix."""
        busy = busy_in_last_group(self.stage)
        if busy.all():
            return None
        busy = busy.reshape(-1, busy.shape[-1])
        busy = busy.T if busy.shape[0] > 2 * busy.shape[1] else busy
        sheet = folded_sheet(dict(zip("yx", busy.shape, strict=True)))
        caption = f"{busy.sum():,} of {busy.size:,} items busy"
        window = window_on(sheet, [0, 0, *sheet.packed_shape])
        panel = Panel("inset", "Last workgroup", caption, sheet, window)
        panel.hatched = ~busy[tuple(np.where(panel.inside, i, 0) for i in panel.index.values())]
        panel.fill = np.where(panel.hatched, fills.IDLE, fills.by_category(0))
        panel.cell = min(_INSET_ROOM[0] / window.shape[1], _INSET_ROOM[1] / window.shape[0], 12)
        return panel
