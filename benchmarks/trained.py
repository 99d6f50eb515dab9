"""Public models with trained weights, from the Hugging Face hub. They need the extras `peers` and `examples`.

``TRAINED[name]()`` returns a workload, as ``WORKLOADS[name]()`` does.
"""

import copy
import sys
from collections.abc import Callable
from functools import cache, partial

import torch
from torch import Tensor, nn

from benchmarks.workloads import Workload

SIDES = (224, 112)
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
VGG = "vgg11.tv_in1k"


def photograph(side: int) -> Tensor:
    """Matplotlib's sample portrait, prepared as for ImageNet."""
    from matplotlib.cbook import get_sample_data
    from PIL import Image, ImageOps
    from torchvision.transforms.functional import normalize, to_tensor

    with Image.open(get_sample_data("grace_hopper.jpg", asfileobj=False)) as image:
        pixels = to_tensor(ImageOps.fit(image, (side, side)))
    return normalize(pixels, IMAGENET_MEAN, IMAGENET_DEVIATION)[None]


@cache
def vgg_convolutions() -> tuple[nn.Module, bool]:
    """Also says whether the weights are trained: they are random if the hub does not serve them."""
    import timm

    try:
        return timm.create_model(VGG, pretrained=True).features, True
    except OSError as error:
        print(f"{VGG} could not be downloaded ({type(error).__name__})", file=sys.stderr)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return timm.create_model(VGG).features, False


def vgg(side: int) -> Workload:
    return copy.deepcopy(vgg_convolutions()[0]).eval(), (photograph(side),), "trace"


def classifier(name: str, side: int) -> Workload:
    import timm

    return timm.create_model(name, pretrained=True).eval(), (photograph(side),), "trace"


def minilm(length: int) -> Workload:
    from examples.minilm import SentenceEncoder, tokenized

    return SentenceEncoder().eval(), tokenized(length), "trace"


def title(name: str) -> str:
    """A model's name in a table, which must not pass random weights off as trained."""
    return f"{name} (random weights)" if name.startswith("vgg11") and not vgg_convolutions()[1] else name


CONVOLUTIONAL: dict[str, Callable[[], Workload]] = {
    f"{name}_{side}": partial(build, side)
    for name, build in {
        "vgg11": vgg,
        "resnet18": partial(classifier, "resnet18.a1_in1k"),
        "resnet50": partial(classifier, "resnet50.a1_in1k"),
    }.items()
    for side in SIDES
}
TRAINED = CONVOLUTIONAL | {"minilm_l6_128": partial(minilm, 128)}
