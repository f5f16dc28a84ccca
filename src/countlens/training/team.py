"""The processes of one run, as `torchrun` starts them. Alone, a process is a team of one."""

import os
from dataclasses import dataclass
from typing import Self

import torch


@dataclass(frozen=True)
class Team:
    size: int = 1
    rank: int = 0
    local_size: int = 1  # on this machine
    local_rank: int = 0

    @classmethod
    def from_environment(cls) -> Self:
        names = ("WORLD_SIZE", "RANK", "LOCAL_WORLD_SIZE", "LOCAL_RANK")
        found = [int(os.environ[name]) for name in names if name in os.environ]
        return cls(*found) if len(found) == len(names) else cls()

    @property
    def leads(self) -> bool:
        """The leader alone validates, reports and writes."""
        return self.rank == 0

    def own_device(self, device: torch.device) -> torch.device:
        shared = self.size > 1 and device.type == "cuda"
        return torch.device("cuda", self.local_rank) if shared else device

    def total(self, value: float, device: torch.device) -> float:
        if self.size == 1:
            return value
        summed = torch.tensor(float(value), device=device)
        torch.distributed.all_reduce(summed)
        return summed.item()
