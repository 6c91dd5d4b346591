"""What the three pictures share."""

from abc import ABC, abstractmethod
from typing import Any

from matplotlib.figure import Figure

from gemmlab.kernels.variant import Setting
from gemmlab.sizes import format_shape
from gemmlab.views.grids.drawing import draw_scene
from gemmlab.views.grids.scene import Scene, State


class Picture(ABC):
    """Something to look at. It makes a bounded scene for any state, however large the problem."""

    setting: Setting[Any]

    @abstractmethod
    def scene(self, state: State) -> Scene: ...

    def figure(self, *, dark: bool = False, state: State | None = None) -> Figure:
        return draw_scene(self.scene(state or State()), dark)

    @property
    def subtitle(self) -> str:
        config = self.setting.config
        params = "".join(f", {name}={value}" for name, value in config.params.items())
        local = format_shape(config.local_size)
        return f"{self.setting.problem} · {config.precision} · local {local}{params}"

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.setting.config.variant}: {self.subtitle}>"
