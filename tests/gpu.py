"""What the tests of CUDA share."""

import subprocess
import sys
from textwrap import dedent

import torch


def keep_busy(seconds):
    """Queue about so much work on the current stream."""
    torch.cuda._sleep(int(seconds * 2e9))


def waits_for_the_gpu(work):
    """Whether some code only returns once the work that was queued before it is done."""
    for _ in range(2):  # The first time, loading kernels and allocating memory wait too.
        torch.cuda.synchronize()
        keep_busy(0.5)
        done = torch.cuda.current_stream().record_event()
        work()
    return done.query()


def in_a_new_process(code):
    """Run code where CUDA has yet to start."""
    code = "import os, numpy as np, torch, toys\n" + dedent(code)
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr[-4000:]
