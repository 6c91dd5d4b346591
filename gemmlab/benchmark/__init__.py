"""Our kernels beside the installed libraries, in one run (docs/performance.md)."""
