"""A Ray Serve deployment of a TorchScript file. It knows nothing of torchgraft but its counters."""

import os

import numpy as np
import torch
from ray import serve
from starlette.requests import Request
from starlette.responses import Response

import torchgraft  # With TORCHGRAFT=1 in the replica's environment, this switches the plugin on.


@serve.deployment(ray_actor_options={"num_cpus": 1}, health_check_period_s=1)
class Encoder:
    """Takes token ids as the bytes of int64, and answers with the bytes of float32."""

    def __init__(self, path: str) -> None:
        torch.set_num_threads(1)
        self.model = torch.jit.load(path).eval()
        for length in (32, 32, 48, 64):  # Before it takes requests. Several lengths give a plan for all.
            self.encode(torch.zeros(length, dtype=torch.int64))

    @torch.inference_mode()
    def encode(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.model(tokens[None])

    async def __call__(self, request: Request) -> Response:
        tokens = torch.tensor(np.frombuffer(await request.body(), np.int64))
        answer = self.encode(tokens).numpy().tobytes()
        headers = {"process": os.getpid(), **torchgraft.stats()}
        return Response(answer, headers={name: str(value) for name, value in headers.items()})
