"""The frozen form of a model, as `bench` times it."""

from dataclasses import replace

from torchgraft._core import jit
from torchgraft._tools.gradients import requiring_gradients
from torchgraft._tools.messages import cause_of
from torchgraft._tools.workload import Workload


def frozen_form(workload: Workload) -> tuple[Workload | None, list[str]]:
    """The same calls on a frozen model, if there can be one, and notes on how that differs."""
    model, backward, notes = workload.model, workload.gradients.backward, []
    if not hasattr(model, "training"):  # Freezing removes it.
        return None, []
    if backward == "parameters" or (backward and not requiring_gradients(workload.requests)):
        return None, ["No frozen copy is timed, since it has no parameters to differentiate."]
    if model.training:
        notes.append("The model was saved in training mode. The frozen copy is in evaluation mode.")
    module = workload.reference().module.eval()
    if backward == "all" and requiring_gradients(list(module.parameters())):
        notes.append(
            "The frozen copy has no parameters, so its backward computes only the inputs' gradients."
        )
    # A host may call any of them, and the state that they write must not become a constant.
    methods = module._c._method_names()
    if others := [name for name in methods if name != "forward"]:
        notes.append(f"Freezing drops methods, so the frozen copy was made with preserved_attrs={others}.")
    try:
        with workload.gradients.mode():
            return replace(workload, model=jit.freeze(module, preserved_attrs=methods)), notes
    except RuntimeError as error:
        return None, [f"The model cannot be frozen: {cause_of(error)}"]
