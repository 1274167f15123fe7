"""What all learners on torch do first."""

import torch

from rtrl_ros.learn.settings import Settings


def set_up_torch(settings: Settings) -> None:
    if settings.device == "cuda" and not torch.cuda.is_available():  # SB3 would quietly use the CPU
        raise ValueError("torch finds no CUDA device: install a build with CUDA, or give --hyper device=cpu")
    torch.set_num_threads(settings.threads)
