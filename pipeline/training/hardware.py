"""Getting the most from the machine at hand, or from several under `torchrun`."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import distributed, nn

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4

Value = TypeVar("Value")


@dataclass(frozen=True)
class Team:
    """This process's place among those that train together. Rank 0 keeps the clock, validates and writes."""

    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Whether this is rank 0."""
        return self.rank == 0

    def agree(self, value: Value) -> Value:
        """Rank 0's value, on every rank."""
        values = [value]
        if self.size > 1:
            distributed.broadcast_object_list(values)
        return values[0]

    def share(self, model: nn.Module) -> nn.Module:
        """The model with its gradients averaged over the team. Call it again when what trains has changed."""
        return nn.parallel.DistributedDataParallel(model, broadcast_buffers=False) if self.size > 1 else model

    def mixed_precision(self) -> torch.autocast:
        """bfloat16 where the hardware has it. Emulated, it is slower than float32."""
        if self.device.type == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            native = torch.cpu._is_avx512_bf16_supported()
        return torch.autocast(self.device.type, torch.bfloat16, enabled=native)


@contextmanager
def join_team() -> Iterator[Team]:
    """Take a GPU if there is one, and meet the other processes if `torchrun` started several."""
    _keep_freed_memory()
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Team(device)
        return
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Team(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()


def _keep_freed_memory() -> None:
    # By default glibc hands each step's buffers back to the kernel, only to fault them in again at the next.
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL("libc.so.6")
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
