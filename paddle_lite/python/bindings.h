// The parts of the extension module. A class is bound before the calls that name it.
#pragma once

#include <nanobind/nanobind.h>

namespace paddle_lite::python {

void BindStreams(nanobind::module_& module);
void BindMemory(nanobind::module_& module);
void BindArenas(nanobind::module_& module);
void BindTorchAllocator(nanobind::module_& module);
void BindTorchThreads(nanobind::module_& module);
void BindTensor(nanobind::module_& module);
void BindFactories(nanobind::module_& module);
void BindOperations(nanobind::module_& module);
void BindCheckpoints(nanobind::module_& module);
void BindReaders(nanobind::module_& module);
void BindWeights(nanobind::module_& module);
void BindGroups(nanobind::module_& module);
void BindSymmetricMemory(nanobind::module_& module);
void BindFusedMatmuls(nanobind::module_& module);
void BindTraining(nanobind::module_& module);
void BindState(nanobind::module_& module);

}  // namespace paddle_lite::python
