#include "csrc/python/recording.h"

#include "csrc/diagnostics/recording.h"
#include "csrc/python/snapshot.h"

namespace torchgraft::python {
namespace {

namespace py = pybind11;
using diagnostics::Recording;
using Values = std::vector<c10::IValue>;

/// It runs on the thread that called the model, and the executor holds no lock then.
Recording::Comparison comparisonOf(const std::optional<py::function>& function) {
  if (!function) return nullptr;
  return [compare = *function](size_t step, const Values& compiled, const Values& original) {
    const py::gil_scoped_acquire gil;
    compare(step, toPython(compiled), toPython(original));
  };
}

}  // namespace

void bindRecording(py::module_& module) {
  py::class_<Recording::Step>(module, "Step")
      .def_readonly("kind", &Recording::Step::kind)
      .def_property_readonly("source", [](const Recording::Step& step) { return decodePath(step.source); })
      .def_readonly("reason", &Recording::Step::reason)
      .def_readonly("calls", &Recording::Step::calls)
      .def_readonly("seconds", &Recording::Step::seconds)
      .def_readonly("compiled_seconds", &Recording::Step::compiledSeconds)
      .def_readonly("misses", &Recording::Step::misses)
      .def_readonly("backward_calls", &Recording::Step::backwardCalls)
      .def_readonly("backward_seconds", &Recording::Step::backwardSeconds)
      .def_readonly("backward_misses", &Recording::Step::backwardMisses);
  py::class_<Recording::Operator>(module, "Operator")
      .def_readonly("kind", &Recording::Operator::kind)
      .def_readonly("step", &Recording::Operator::step)
      .def_property_readonly("source", [](const Recording::Operator& one) { return decodePath(one.source); })
      .def_readonly("operands", &Recording::Operator::operands);
  py::class_<Recording::Listing>(module, "Listing")
      .def_readonly("step", &Recording::Listing::step)
      .def_readonly("stage", &Recording::Listing::stage)
      .def_readonly("text", &Recording::Listing::text);
  py::class_<Recording>(module, "Recording")
      .def(py::init([](std::set<std::string> listings, const std::optional<py::function>& compare) {
        return Recording(std::move(listings), comparisonOf(compare));
      }))
      .def("__enter__", [](Recording& self) { Recording::setCurrent(&self); })
      .def("__exit__",
           [](Recording& self, const py::args& /*error*/) {
             self.tick(std::nullopt);
             Recording::setCurrent(nullptr);
           })
      .def("reset_counts", &Recording::resetCounts)
      .def("steps", [](const Recording& self) { return self.steps; })
      .def("operators", [](const Recording& self) { return self.operators; })
      .def("listings", [](const Recording& self) { return self.listings; })
      .def_readonly("registered_rules", &Recording::registeredRules)
      .def_readonly("built_in_rules", &Recording::builtInRules);
}

}  // namespace torchgraft::python
