"""Several ranks compile one kernel at once, and share one cache on disk, with no locks or barriers.

torchrun --standalone --nproc-per-node 4 examples/python/ranks.py
"""

import os
from pathlib import Path

import torch
import torch.distributed as dist

import tilec

kernels = tilec.load(Path(__file__).resolve().parent.parent / "basics/sum.tile")

dist.init_process_group("gloo")
gpus = torch.cuda.device_count()
device = f"cuda:{int(os.environ['LOCAL_RANK']) % gpus}" if gpus else "cpu"

# The launch goes to the tensor's device, whichever one is current.
total = kernels.sum(torch.full((10_000,), dist.get_rank() + 1.0, device=device)).cpu()
dist.all_reduce(total)
if dist.get_rank() == 0:
    print(f"{dist.get_world_size()} ranks, total {total.item():.0f}")
dist.destroy_process_group()
