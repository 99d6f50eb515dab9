// What the Python package cannot reach through torch.ops.torchgraft.
#include <pybind11/pybind11.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/jit/api/module.h>
#include <torchgraft/decompose.h>

#include "csrc/config/host.h"
#include "csrc/ops/registry.h"
#include "csrc/python/recording.h"
#include "csrc/python/rewriting.h"

PYBIND11_MODULE(_C, module) {
  torchgraft::python::bindRewriting(module);
  torchgraft::python::bindRecording(module);
  module.def("apply", [](const torch::jit::Module& model) { torchgraft::apply(model); });
  module.def("apply", [](const torch::jit::Method& method) { torchgraft::apply(method.function()); });
  module.def("apply",
             [](const torch::jit::StrongFunctionPtr& function) { torchgraft::apply(*function.function_); });
  // torch.ops prints the warnings of an operator, where Python's filters cannot see them.
  module.def("with_warnings", torch::wrap_pybind_function([](const pybind11::function& call) { call(); }));
  module.def("has_llvm", &torchgraft::config::hasLlvm);
  module.def("host_instruction_set", &torchgraft::config::hostInstructionSet);
  module.def("decompose", &torchgraft::decompose, pybind11::arg("graph").none(false));
  module.def("operators", [] {
    pybind11::list all;
    for (const auto& [schema, isPointwise] : torchgraft::ops::summarizeOperators())
      all.append(pybind11::make_tuple(schema, isPointwise));
    return all;
  });
  module.def("save_options", [] {
    return pybind11::cpp_function([options = torchgraft::currentOptions()] {
      options ? torchgraft::enable(*options) : torchgraft::disable();
    });
  });
}
