"""What a user could change to get more of a model compiled."""

import os
from collections import defaultdict
from collections.abc import Sequence

import torch

from torchgraft._tools.explanation import LeftOut
from torchgraft._tools.gradients import requiring_gradients
from torchgraft._tools.model_copy import ModelCopy

NOTABLE_SHARE = 0.1


def advise(
    model: ModelCopy, inputs: Sequence[object], left_out: Sequence[LeftOut], seconds: float
) -> list[str]:
    """The advice that applies, the most important first. None of it takes away what the calls compute."""
    module, gradients = model.module, model.gradients
    is_trainable = bool(requiring_gradients((model.parameters, inputs)))
    has_weights = bool(module.state_dict())
    excluded = os.environ.get("TORCHGRAFT_EXCLUDE", "").strip()
    by_operator: dict[str, float] = defaultdict(float)
    for one in left_out:
        by_operator[one.operator] += one.seconds / seconds
    costly = {name: share for name, share in by_operator.items() if share >= NOTABLE_SHARE}
    shares = ", ".join(f"{name} ({share:.0%})" for name, share in costly.items())

    advice = [
        (
            is_trainable and gradients.are_on and not gradients.are_computed,
            "Call it under torch.no_grad() or torch.inference_mode(), unless you differentiate its results. "
            "Autograd then keeps nothing for a backward.",
        ),
        (
            gradients.backward == "all"
            and requiring_gradients(inputs)
            and requiring_gradients(model.parameters),
            "The backward computes the parameters' gradients too. If you need only those of the inputs, call "
            "torch.autograd.grad, or save the model after model.requires_grad_(False).",
        ),
        (
            torch.is_autocast_enabled("cpu") and gradients.are_computed,
            "Call it outside torch.autocast, under which no gradient is compiled.",
        ),
        (
            has_weights and getattr(module, "training", False) and gradients.backward in (None, "inputs"),
            "It is in training mode. For inference, call model.eval() before saving it.",
        ),
        (excluded, f"TORCHGRAFT_EXCLUDE turns off {excluded}. Unset it once you no longer need it."),
        (
            costly,
            f"torchgraft cannot shorten the operators that it leaves to PyTorch: {shares}.",
        ),
        (
            is_trainable and not gradients.are_on,
            "These figures are for calls under torch.no_grad(). Serve it that way too.",
        ),
    ]
    return [text for applies, text in advice if applies]
