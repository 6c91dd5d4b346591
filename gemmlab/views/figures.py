"""Matplotlib figures that need no pyplot: they leak nothing, and still display in a notebook."""

import base64
import io

from matplotlib.figure import Figure


class NotebookFigure(Figure):
    """Jupyter shows a plain `Figure` only once pyplot has set up its backend."""

    def _repr_png_(self) -> bytes:
        return png_of(self)


def png_of(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    return buffer.getvalue()


def base64_png(figure: Figure) -> str:
    return base64.b64encode(png_of(figure)).decode()
