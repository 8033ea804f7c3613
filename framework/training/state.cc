#include "framework/training/state.h"

#include "framework/training/saving/outcome.h"
#include "framework/training/saving/saver.h"

namespace paddle_lite {

bool PendingSave::IsDone() const { return outcome_->IsDone(); }

void PendingSave::Wait() const { outcome_->Wait(); }

PendingSave SaveState(const std::string& path, const std::vector<StatePart>& parts,
                      const SaveStateOptions& options) {
  return PendingSaveAccess::Make(saving::StartSave(path, parts, options));
}

void ReleaseSnapshot(const std::optional<ProcessGroup>& group) { saving::ClearSnapshot(group); }

}  // namespace paddle_lite
