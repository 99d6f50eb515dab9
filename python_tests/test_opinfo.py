"""The compiled operators and their derivatives against eager, on the samples of PyTorch's OpInfo database.

With OPINFO_SAMPLES=1000 in the environment, it takes all samples of each operator.
"""

import os
import warnings
from itertools import islice

import pytest
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from benchmarks.operators import REGISTERED
from python_tests.checks import assert_same, backward_nodes, counted, gradients_of, last_operators

SAMPLES = int(os.environ.get("OPINFO_SAMPLES", "3"))
RANDOM = ("dropout", "scaled_dot_product_attention")  # Their samples seed the generator, which no trace does.
OTHER_NAMES = {
    "linalg.cross": "linalg_cross",
    "linalg.vector_norm": "linalg_vector_norm",
    "nn.functional.grid_sample": "grid_sampler",
    "nn.functional.interpolate": "upsample_bilinear2d",
    "nn.functional.logsigmoid": "log_sigmoid",
}
# Gradients flow through ATen's own kernels.
WITHOUT_DERIVATIVE = ("conv", "pool", "grid_sampler", "embedding_bag", "scatter_reduce")


# These have no tensor to trace, or are among the cases that are not compiled.
LEFT_OUT = set(
    """arange ones zeros full scalar_tensor fill div.floor_rounding fmod remainder floor_divide norm.nuc
    round.decimals_0 round.decimals_3 round.decimals_neg_3 nn.functional.pad.replicate_negative
    nn.functional.interpolate.nearest-exact nn.functional.interpolate.trilinear""".split()
)


def operator_of(info):
    return OTHER_NAMES.get(info.name, info.name.removeprefix("nn.functional."))


INFOS = [
    info
    for info in op_db
    if operator_of(info) in REGISTERED
    and info.full_name not in LEFT_OUT
    and torch.float64 in info.supported_dtypes("cpu")
    and not any(word in info.name for word in RANDOM)
]


def function_of(info, sample):
    """A function of the sample's tensors, and those. Its last step keeps a view or a copy in a region."""
    leaves, tree = tree_flatten((sample.input, sample.args, sample.kwargs))

    def function(*tensors):
        given = iter(tensors)
        first, rest, keywords = tree_unflatten(
            [next(given) if torch.is_tensor(x) else x for x in leaves], tree
        )
        return tuple(one * 2 for one in tree_leaves(info(first, *rest, **keywords)))

    return function, [x for x in leaves if torch.is_tensor(x)]


def outcome_of(function, tensors):
    inputs = [x.detach().clone().requires_grad_(x.requires_grad) for x in tensors]
    outputs = function(*inputs)
    return outputs, gradients_of(outputs, inputs)


def check_sample(info, sample):
    """Returns whether the operator ran in a plan, with its derivative if it has a compiled one."""
    eager, tensors = function_of(info, sample)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            want, want_gradients = outcome_of(eager, tensors)
            with torch.jit.optimized_execution(False):
                traced = torch.jit.trace(eager, [x.detach().clone() for x in tensors], check_trace=False)
                assert_same(traced(*[x.clone() for x in tensors]), want)
        except (RuntimeError, AssertionError):  # It has no trace, or no derivative.
            return False
        for _ in range(2):
            outcome_of(traced, tensors)
        with counted() as risen:
            got, got_gradients = outcome_of(traced, tensors)
    assert_same(got, want)
    torch.testing.assert_close(got_gradients, want_gradients, rtol=1e-11, atol=1e-13, equal_nan=True)
    is_whole = operator_of(info) not in last_operators() and len(backward_nodes(got)) <= 1
    return is_whole and risen["compiled_calls"] > 0 and risen["fallback_calls"] == 0


@pytest.mark.parametrize("info", INFOS, ids=lambda info: info.full_name)
def test_values_and_derivatives(info, plugin):
    differentiates = info.supports_autograd and not any(
        word in operator_of(info) for word in WITHOUT_DERIVATIVE
    )
    samples = list(info.sample_inputs("cpu", torch.float64, requires_grad=differentiates))
    if info.name.endswith("layer_norm"):  # For a lone element, ATen's derivative is rounding noise.
        samples = [one for one in samples if one.input.numel() > 1]
    order = torch.randperm(len(samples), generator=torch.Generator().manual_seed(0)).tolist()
    compiled = filter(None, (check_sample(info, samples[i]) for i in order))
    assert list(islice(compiled, SAMPLES)), "no sample was compiled"
