// Many hosts switch TorchScript's optimizer off, in one of several ways, and PyTorch then calls no pass of
// ours.
#pragma once

namespace torchgraft::plugin {

/// From now on, a call that such a switch keeps from the plugin gives one warning and a line in the report.
/// Or the switches are turned on again, if the configuration says so.
void watchHostSwitches();

/// apply() has given a model executors that profile, whose first calls need no warning.
void noteOwnExecutors();

/// PyTorch's default.
void setDefaultFusionStrategy();

}  // namespace torchgraft::plugin
