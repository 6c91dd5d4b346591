"""Environments in which drivers are missing, made with the loaders' own variables."""

import os

HIDING = {
    # A file in place of a folder stops the loader from looking in pyopencl's own folder too.
    "opencl": {"OCL_ICD_VENDORS": "absent.icd"},
    "opengl": {"__EGL_VENDOR_LIBRARY_FILENAMES": "absent.json", "DISPLAY": ""},
}


def without(*backends):
    return os.environ | {name: v for each in backends for name, v in HIDING[each].items()}
