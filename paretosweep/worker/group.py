"""Joining the other ranks of a data-parallel trial, which run on the same machine."""

import datetime
import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist

from paretosweep.training.ranks import Ranks

LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"


def join_group(rank: int, count: int, meeting_file: Path, seconds: float) -> Ranks:
    """The ranks meet in a file and talk over loopback, since torch's ports take no token."""
    os.environ.update(GLOO_SOCKET_IFNAME=LOOPBACK, NCCL_SOCKET_IFNAME=LOOPBACK)
    dist.init_process_group(
        "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo",
        store=dist.FileStore(str(meeting_file), count),
        rank=rank,
        world_size=count,
        timeout=datetime.timedelta(seconds=seconds),
    )
    return Ranks(rank, count)
