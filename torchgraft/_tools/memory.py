"""Measures how much memory a model's tensors take."""

import gc
import os
from itertools import accumulate

import torch
from torch.autograd.profiler import profile, record_function

from torchgraft._tools.outcome import observe_call
from torchgraft._tools.workload import Workload

WARM = "torchgraft: warm calls"


def peak_bytes(workload: Workload, *, has_plugin: bool) -> int | None:
    """The most that a fresh copy holds in its warm calls: weights, their packed copies, scratch and values.

    None if the caller is running PyTorch's profiler, of which there can be only one.
    """
    if torch._C._autograd._profiler_enabled():
        return None
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # The profiler would log each start and stop.
    gc.collect()
    with profile(profile_memory=True) as profiler:
        model = workload.copy(has_plugin=has_plugin)
        with model.scope():
            for inputs in workload.warm_up():
                observe_call(model, inputs, seed=0)
            with record_function(WARM):
                for inputs in workload.requests:
                    observe_call(model, inputs, seed=0)
        del model
        gc.collect()
    assert profiler.kineto_results is not None
    events = sorted(profiler.kineto_results.events(), key=lambda event: event.start_ns())
    (warm,) = (event for event in events if event.name() == WARM)
    changes = [event for event in events if event.name() == "[memory]"]
    totals = accumulate(int(event.nbytes()) for event in changes)
    return max(
        total for event, total in zip(changes, totals, strict=True) if event.start_ns() >= warm.start_ns()
    )
