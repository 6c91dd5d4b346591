"""The inside of a worker process: answer pickled requests until the parent goes away."""

import ctypes
import os
import pickle
import queue
import signal
import sys
import threading
import traceback
from typing import BinaryIO

from gemmlab.errors import DeviceError, GemmlabError
from gemmlab.runtime.affinity import pin_pocl_threads
from gemmlab.runtime.backend import load_backend
from gemmlab.runtime.messages import Execute, Inspect, ListDevices
from gemmlab.runtime.plan_runner import PlanRunner

_PR_SET_PDEATHSIG = 1


class Server:
    def __init__(self, backend: str) -> None:
        self._backend = backend
        self._executor: PlanRunner | None = None

    def answer(self, request: object) -> object:
        try:
            return self._handle(request)
        except GemmlabError as error:
            return error
        except ImportError as error:
            return DeviceError(f"cannot load the {self._backend} backend: {error}")
        except Exception as error:  # drivers' own exceptions cannot be unpickled without them
            traceback.print_exc()
            return DeviceError(f"the {self._backend} worker failed: {error!r}")

    def _handle(self, request: object) -> object:
        if request is None:  # the parent's greeting
            return None
        if isinstance(request, ListDevices):
            return load_backend(self._backend).list_devices()
        assert isinstance(request, Execute | Inspect)
        if self._executor and self._executor.device != request.device:  # other limits
            self._executor.close()
            self._executor = None
        self._executor = self._executor or PlanRunner(request.device)
        if isinstance(request, Inspect):
            return self._executor.inspect(request.launch)
        return self._executor.execute(request)


def serve(backend: str) -> None:
    # A kernel's printf and the drivers' chatter must not get into the answers.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    # On Windows, a DLL that looks at stdin as it loads would wait for the read that blocks on it.
    questions = os.fdopen(os.dup(0), "rb")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    if sys.platform == "linux":  # a hung driver can hold the GIL, and so stop `_listen`
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    pin_pocl_threads()
    requests: queue.SimpleQueue[object] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(questions, requests), daemon=True).start()
    server = Server(backend)
    while True:
        pickle.dump(server.answer(requests.get()), answers, protocol=5)
        answers.flush()


def _listen(pipe: BinaryIO, requests: "queue.SimpleQueue[object]") -> None:
    try:
        while True:
            requests.put(pickle.load(pipe))
    except EOFError:
        os._exit(0)
    except BaseException:  # such as no memory for an upload
        traceback.print_exc()
        os._exit(1)
