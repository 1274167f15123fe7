"""64-bit counters in shared memory. numpy has no fences and ARM needs them, so they come from libatomic."""

import ctypes
import platform

_SEQ_CST = 5
_libatomic = ctypes.PyDLL("libatomic.so.1")  # PyDLL keeps the GIL
_load, _store = _libatomic["__atomic_load_8"], _libatomic["__atomic_store_8"]
_fence = _libatomic["atomic_thread_fence"]
_load.argtypes, _load.restype = (ctypes.c_void_p, ctypes.c_int), ctypes.c_int64
_store.argtypes, _store.restype = (ctypes.c_void_p, ctypes.c_int64, ctypes.c_int), None
_fence.argtypes, _fence.restype = (ctypes.c_int,), None

_SYS_FUTEX = {"x86_64": 202, "aarch64": 98, "riscv64": 98}.get(platform.machine(), 240)
_FUTEX_WAIT, _FUTEX_WAKE = 0, 1
_blocking_call, _quick_call = ctypes.CDLL(None)["syscall"], ctypes.PyDLL(None)["syscall"]
_blocking_call.argtypes = _quick_call.argtypes = (ctypes.c_long,) * 4 + (ctypes.c_void_p,)

NEEDS_FENCE = platform.machine() != "x86_64"
"""x86 never reorders a load with a load, nor a store with a store."""


def load(address: int) -> int:
    return _load(address, _SEQ_CST)


def store(address: int, value: int) -> None:
    _store(address, value, _SEQ_CST)


def fence() -> None:
    _fence(_SEQ_CST)


def sleep_while_equal(address: int, value: int, timeout_s: float) -> None:
    timespec = (ctypes.c_long * 2)(int(timeout_s), int(timeout_s % 1 * 1e9))
    _blocking_call(_SYS_FUTEX, address, _FUTEX_WAIT, value & 0xFFFFFFFF, timespec)


def wake_all(address: int) -> None:
    _quick_call(_SYS_FUTEX, address, _FUTEX_WAKE, 2**31 - 1, None)
