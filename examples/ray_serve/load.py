"""Serves a model with stock TorchScript and then with torchgraft, and checks every answer.

python load.py encoder.pt CACHE_FOLDER [--replicas N] [--seconds S]

The last round kills a replica under load. The last line of output has the results, as JSON.
"""

import argparse
import itertools
import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from cluster import local_cluster  # It configures Ray, and so comes first.

# isort: split
import numpy as np
import requests
import torch
from app import Encoder
from export import WORDS
from ray import serve

COUNTS = ("compiled_calls", "fallback_calls", "plans_compiled", "cache_hits")
Case = tuple[bytes, np.ndarray]


@dataclass
class Round:
    """What the clients have seen."""

    right: list[int] = field(default_factory=list)
    wrong: list[int] = field(default_factory=list)
    failed: list[int] = field(default_factory=list)
    replicas: dict[int, dict[str, float]] = field(default_factory=dict)

    def ask(self, address: str, cases: list[Case], first: int, seconds: float) -> None:
        end = time.monotonic() + seconds
        with requests.Session() as session:
            session.trust_env = False  # No proxy.
            for number in itertools.takewhile(lambda _: time.monotonic() < end, itertools.count(first)):
                tokens, expected = cases[number % len(cases)]
                reply = session.post(address, tokens, timeout=120)
                if not reply.ok:  # The request was inside the replica that died.
                    self.failed.append(number)
                    continue
                is_right = np.allclose(np.frombuffer(reply.content, np.float32), expected, 1e-4, 1e-6)
                (self.right if is_right else self.wrong).append(number)
                counts = {name: float(reply.headers[name]) for name in COUNTS}
                self.replicas[int(reply.headers["process"])] = counts


def load(address: str, cases: list[Case], clients: int, seconds: float, victim: int | None = None) -> dict:
    seen = Round()
    with ThreadPoolExecutor(clients) as pool:
        tasks = [pool.submit(seen.ask, address, cases, 7 * i, seconds) for i in range(clients)]
        if victim is not None:
            time.sleep(1)
            os.kill(victim, signal.SIGKILL)
        for task in tasks:
            task.result()
    counts = {name: len(getattr(seen, name)) for name in ("right", "wrong", "failed")}
    return {"requests_per_second": len(seen.right) / seconds, **counts, "replicas": seen.replicas}


def deploy(model: Path, replicas: int, **variables: str) -> None:
    """Every node of a real cluster needs the model, and the cache folder, at these paths."""
    environment = {"env_vars": {"PYTHONPATH": str(Path(__file__).resolve().parent), **variables}}
    options = {"num_cpus": 1, "runtime_env": environment}
    serve.delete("default")
    serve.run(
        Encoder.options(
            num_replicas=replicas, ray_actor_options=options, logging_config={"enable_access_log": False}
        ).bind(str(model))
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=lambda path: Path(path).resolve())
    parser.add_argument("cache", type=lambda path: Path(path).expanduser().resolve())
    parser.add_argument("--replicas", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=20)
    options = parser.parse_args()

    model, clients = torch.jit.load(options.model), 2 * options.replicas
    with torch.inference_mode():
        sentences = [torch.randint(WORDS, (length,)) for length in range(8, 65)]
        cases = [(tokens.numpy().tobytes(), model(tokens[None])[0].numpy()) for tokens in sentences]

    results = {}
    with local_cluster(options.replicas) as address:
        deploy(options.model, options.replicas, TORCHGRAFT="0")
        results["stock"] = load(address, cases, clients, options.seconds)
        plugin = {"TORCHGRAFT": "1", "TORCHGRAFT_CACHE_DIR": str(options.cache)}
        deploy(options.model, 1, **plugin)  # It warms the cache for the others.
        deploy(options.model, options.replicas, **plugin)
        results["torchgraft"] = load(address, cases, clients, options.seconds)
        victim = min(results["torchgraft"]["replicas"])
        results["one killed"] = load(address, cases, clients, options.seconds, victim)
    print(json.dumps(results))


if __name__ == "__main__":
    main()
