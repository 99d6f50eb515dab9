"""Times a voice detector that keeps its state in attributes, and gets 16 ms of audio a call.

python -m benchmarks.streaming [--threads N]
"""

import argparse

import torch
from torch import Tensor, nn

from benchmarks.contenders import PEERS, Call, onnx_export, onnx_session, warm
from benchmarks.harness import measure, print_header, print_row, set_up
from benchmarks.workloads import Workload, seeded

CHUNK, CONTEXT, HIDDEN = 256, 48, 64


class Step(nn.Module):
    """The model with its state as arguments, which is what ONNX needs."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            nn.Conv1d(1, 32, 64, stride=16), nn.ReLU(),
            nn.Conv1d(32, 48, 3, stride=2, padding=1), nn.ReLU(),
            nn.Conv1d(48, 48, 5, padding=2, groups=48), nn.ReLU(),
            nn.Conv1d(48, HIDDEN, 3, stride=2, padding=1), nn.ReLU(),
        )  # fmt: skip
        self.cell = nn.LSTMCell(HIDDEN, HIDDEN)
        self.head = nn.Linear(HIDDEN, 1)

    def forward(
        self, chunk: Tensor, context: Tensor, h: Tensor, c: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        audio = torch.cat([context, chunk], 1)
        h, c = self.cell(self.encoder(audio.unsqueeze(1)).mean(-1), (h, c))
        return self.head(h).sigmoid(), audio[:, -context.size(1) :], h, c


class VoiceDetector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.step = Step()
        self.context, self.h, self.c = torch.zeros(1, CONTEXT), torch.zeros(1, HIDDEN), torch.zeros(1, HIDDEN)

    def forward(self, chunk: Tensor) -> Tensor:
        probability, context, h, c = self.step(chunk, self.context, self.h, self.c)
        self.context, self.h, self.c = context, h, c
        return probability


@seeded
def voice_detector() -> Workload:
    return VoiceDetector(), (torch.randn(1, CHUNK),), "script"


def onnx_runtime(workload: Workload) -> Call:
    model, (chunk,), _ = workload
    inputs = (chunk, model.context, model.h, model.c)
    session = onnx_session(onnx_export(model.step, inputs))
    feed = {slot.name: tensor.numpy() for slot, tensor in zip(session.get_inputs(), inputs, strict=True)}
    _, context, h, c = feed

    def call() -> object:
        probability, feed[context], feed[h], feed[c] = session.run(None, feed)
        return probability

    return warm(call)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--threads", type=int, default=1)
    threads = parser.parse_args().threads
    set_up(threads)
    # The other peers take a trace, which loses the state.
    peers = {name: PEERS[name] for name in ("eager", "frozen", "onednn", "inductor")}
    peers["onnxruntime"] = onnx_runtime
    print_header(peers)
    print_row(measure("voice_detector", voice_detector, peers, frozen=True, rounds=40))


if __name__ == "__main__":
    main()
