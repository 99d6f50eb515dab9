"""The ways to run a workload. Each builder returns a warm callable."""

import io
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import torch

import torchgraft
from benchmarks.workloads import Workload, to_torchscript
from torchgraft._core.jit import reloaded

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

Call = Callable[[], object]
Peers = dict[str, Callable[[Workload], Call]]
WARM_UP_CALLS = 5


def warm(call: Call) -> Call:
    with torch.inference_mode():
        for _ in range(WARM_UP_CALLS):
            call()
    return call


def fresh_call(workload: Workload, frozen: bool = True) -> Call:
    """A TorchScript copy that has never run."""
    module = to_torchscript(workload)
    return partial(reloaded(torch.jit.freeze(module) if frozen else module), *workload[1])


def eager(workload: Workload) -> Call:
    module, inputs, _ = workload
    return warm(partial(module, *inputs))


def stock(workload: Workload, frozen: bool = True) -> Call:
    return warm(fresh_call(workload, frozen))


@contextmanager
def onednn_fusion() -> Iterator[None]:
    torch.jit.enable_onednn_fusion(True)
    try:
        yield
    finally:
        torch.jit.enable_onednn_fusion(False)


def onednn(workload: Workload) -> Call:
    call = fresh_call(workload)
    with onednn_fusion():
        return warm(call)


def inductor(workload: Workload) -> Call:
    from torch._inductor.cpu_vec_isa import pick_vec_isa

    if not pick_vec_isa():
        raise RuntimeError("Inductor found no SIMD instructions, and would be unfairly slow")
    module, inputs, _ = workload
    torch.compiler.reset()
    with torch._inductor.config.patch(freezing=True):
        return warm(partial(torch.compile(module, dynamic=False), *inputs))


def onnx_export(module: torch.nn.Module, inputs: tuple[torch.Tensor, ...], **options: object) -> bytes:
    exported = io.BytesIO()
    torch.onnx.export(module, inputs, exported, dynamo=False, **options)
    return exported.getvalue()


def onnx_session(model: bytes) -> "InferenceSession":
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 3
    # Its workers would otherwise go on spinning through the next contender's round.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def onnx_call(model: bytes, inputs: tuple[torch.Tensor, ...]) -> Call:
    session = onnx_session(model)
    feed = {slot.name: tensor.numpy() for slot, tensor in zip(session.get_inputs(), inputs, strict=True)}
    return warm(partial(session.run, None, feed))


def onnx_runtime(workload: Workload) -> Call:
    module, inputs, _ = workload
    return onnx_call(onnx_export(module, inputs), inputs)


def open_vino(workload: Workload) -> Call:
    import openvino

    module, inputs, _ = workload
    shapes = [openvino.PartialShape(list(tensor.shape)) for tensor in inputs]
    # Traced, as for ONNX Runtime: it converts fewer models from a script.
    traced = torch.jit.trace(module, inputs, check_trace=False)
    model = openvino.convert_model(traced, example_input=inputs, input=shapes)
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "NUM_STREAMS": 1,
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
        "INFERENCE_PRECISION_HINT": "f32",  # It would pick bfloat16 where the CPU has it.
        "ENABLE_CPU_PINNING": False,  # No other contender is pinned, and all share the calling thread.
    }
    request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()
    arrays = [tensor.numpy() for tensor in inputs]
    return warm(lambda: request.infer(arrays, share_inputs=True, share_outputs=True).to_tuple())


def convert_for_ncnn(workload: Workload, folder: Path) -> tuple[Path, Path]:
    """Returns the files of the graph and of the weights."""
    import pnnx

    module, (image,), _ = workload
    torch.jit.trace(module, image, check_trace=False).save(folder / "model.pt")
    command = [pnnx.EXEC_PATH, "model.pt", f"inputshape=[{','.join(map(str, image.shape))}]", "fp16=0"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder / "model.ncnn.param", folder / "model.ncnn.bin"


def ncnn_net(workload: Workload) -> Call:
    import ncnn

    image, *others = workload[1]
    if others or image.dim() != 4 or len(image) != 1:
        raise ValueError("it runs only models of one image")
    net = ncnn.Net()
    net.opt.num_threads = torch.get_num_threads()
    net.opt.use_vulkan_compute = False
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    net.opt.use_bf16_packed = net.opt.use_bf16_storage = False
    with tempfile.TemporaryDirectory() as folder:
        graph, weights = convert_for_ncnn(workload, Path(folder))
        if net.load_param(str(graph)) or net.load_model(str(weights)):
            raise RuntimeError("it cannot load what pnnx wrote")
    pixels = image[0].contiguous().numpy()
    ready = ncnn.Mat(pixels).clone()
    (source,), (result,) = net.input_names(), net.output_names()

    def call() -> object:
        with net.create_extractor() as extractor:
            extractor.input(source, ready)
            status, output = extractor.extract(result)
        if status:
            raise RuntimeError(f"it failed with status {status}")
        return output.numpy()[None]

    return warm(call)


def grafted(call: Call) -> Call:
    with torchgraft.enabled(strict=True):
        return warm(call)


PEERS: Peers = {
    "eager": eager,
    "frozen": stock,
    "onednn": onednn,
    "inductor": inductor,
    "onnxruntime": onnx_runtime,
    "openvino": open_vino,
    "ncnn": ncnn_net,
}
