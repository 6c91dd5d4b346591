"""The Jupyter front: views, the explorer and the cell magic."""
