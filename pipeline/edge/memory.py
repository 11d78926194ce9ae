"""Keeping the agent's memory flat. Left alone, glibc keeps what each thread has freed for that thread only."""

import ctypes
import platform
import threading
import time

M_ARENA_MAX = -8
TRIM_SECONDS = 2.0


def keep_memory_flat() -> None:
    """Give all threads one heap, and hand its free pages back now and then. Call it before any thread starts."""
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(M_ARENA_MAX, 1)

    def keep_trimming() -> None:
        while True:
            time.sleep(TRIM_SECONDS)
            libc.malloc_trim(0)

    threading.Thread(target=keep_trimming, daemon=True).start()
