"""The three grid pictures."""

from gemmlab.views.grids.errors import ErrorPicture
from gemmlab.views.grids.layout import LayoutPicture
from gemmlab.views.grids.picture import Picture
from gemmlab.views.grids.tiling import TilingPicture

__all__ = ["ErrorPicture", "LayoutPicture", "Picture", "TilingPicture"]
