"""Keeping PoCL's threads on a core each."""

import os


def pin_pocl_threads() -> None:
    """Before PoCL loads. Unpinned, two that wake at once often share a core for a short kernel.

    PoCL pins thread i to core i and aborts if it may not, so all cores must be this process's.
    """
    is_chosen = any(name.startswith("POCL_") and "COUNT" in name for name in os.environ)
    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    if cores == set(range(os.cpu_count() or 0)) and not is_chosen:
        os.environ.setdefault("POCL_AFFINITY", "1")
