"""The explorer: change something, and see it run, checked and drawn (docs/explorer.md)."""

from gemmlab.widgets.explorer.widget import Explorer, explore

__all__ = ["Explorer", "explore"]
