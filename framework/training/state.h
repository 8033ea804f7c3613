// Saving a job's state, each rank its own parts, while the job goes on. CheckpointReader reads it.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "../../platform/export.h"
#include "../distributed/process_group.h"
#include "../tensor/tensor.h"

namespace paddle_lite {

namespace saving {
class Outcome;
}  // namespace saving

// What this rank has of a named tensor. The ranks' parts fill it between them, and two for the very
// same box are replicas, of which one is written.
struct StatePart {
  std::string name = {};
  Tensor tensor = {};  // Of any place and strides.
  // The whole tensor's dims, and where this part starts in it. With no dims, the part is the whole.
  Shape dims = {};
  std::vector<std::int64_t> offsets = {};
  // A whole tensor that is this rank's own. It is stored as "NAME@rankR".
  bool per_rank = false;
};

struct SaveStateOptions {
  // All its ranks make the call. Without one, this process saves alone.
  std::optional<ProcessGroup> group = std::nullopt;
  // That of all ranks is merged. Where they disagree, each one's value is stored as "KEY@rankR".
  std::map<std::string, std::string> metadata = {};
  // Checks that replicas are equal. Where they differ, also in dtype or dims, each whole copy of
  // the tensor is stored as "NAME@rankR", after its lowest rank. All ranks choose the same.
  bool compare_replicas = false;
  // Keeps the snapshot's memory for the group's next save, whose call is then shorter.
  bool keep_snapshot = true;
};

// A save that may still be under way. Dropping it does not stop the save. Thread-safe.
class PADDLE_LITE_API PendingSave {
 public:
  // There is no empty one: moving copies.
  PendingSave(const PendingSave&) = default;
  PendingSave& operator=(const PendingSave&) = default;

  // Whether Wait would return or throw at once.
  bool IsDone() const;
  // Blocks until every rank's part is durable and the state is in place, or throws any rank's
  // failure. The ranks need not call it together, or at all.
  void Wait() const;

 private:
  friend struct PendingSaveAccess;
  explicit PendingSave(std::shared_ptr<saving::Outcome> outcome) : outcome_(std::move(outcome)) {}

  std::shared_ptr<saving::Outcome> outcome_;
};

// Saves the values that the parts have now to the folder `path`, and returns as soon as they may
// change. The folder is absent, empty or a saved state, and after any failure or kill it opens as
// the whole old state or the whole new one.
//
// It first waits for the group's previous save, and throws that one's failure if no rank's Wait
// has. It throws on every rank or on none, and then has written nothing. An ordinary exit waits for
// the save.
PADDLE_LITE_API PendingSave SaveState(const std::string& path, const std::vector<StatePart>& parts,
                                      const SaveStateOptions& options = {});

// Waits for the last save of the group, or of this process alone, and frees this rank's snapshot.
// A group's also goes with the group.
PADDLE_LITE_API void ReleaseSnapshot(const std::optional<ProcessGroup>& group = std::nullopt);

}  // namespace paddle_lite
