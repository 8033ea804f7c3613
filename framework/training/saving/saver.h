// The start of a save: all that the ranks agree on, or refuse together, before anything is written.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "framework/training/saving/outcome.h"
#include "framework/training/state.h"

namespace paddle_lite::saving {

// SaveState and ReleaseSnapshot have the contracts.
std::shared_ptr<Outcome> StartSave(const std::string& path, const std::vector<StatePart>& parts,
                                   const SaveStateOptions& options);
void ClearSnapshot(const std::optional<ProcessGroup>& group);

}  // namespace paddle_lite::saving
