#include "framework/distributed/group/allocations_by_id.h"

#include "framework/distributed/group/peer_buffers.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {

std::shared_ptr<Storage> AllocationsById::Get(std::uint64_t id, Place place, std::size_t bytes) {
  std::shared_ptr<Storage>& kept = by_id_[id];
  if (kept == nullptr) {
    kept = MakeSymmetricStorage(place, bytes);
    return kept;
  }
  if (kept->size() != bytes || kept->place() != place) {
    Fail(ErrorCode::kInvalidArgument, "Symmetric allocation ", id, " is ", kept->size(),
         " bytes on ", kept->place(), ", and cannot become ", bytes, " on ", place,
         ". Use another id.");
  }
  if (kept.use_count() > 1) {
    Fail(ErrorCode::kAlreadyExists, "Symmetric allocation ", id,
         " is in use. Drop its tensor, its views and its SymmetricMemory first.");
  }
  return kept;
}

}  // namespace paddle_lite::distributed
