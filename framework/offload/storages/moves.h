// Moving several storages, all or none.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "framework/offload/storages/registry.h"
#include "platform/internal.h"

namespace paddle_lite::offload {

// A write of every byte, which conflicts with all use.
ByteAccess AllOf(const Storage& storage);

// "Cannot reload tensor 0 of 'weights' (float32 [4]) to cuda:0".
std::string CannotMove(const RegisteredStorage& member, Place to);

// Claim each storage, give it a target, Copy, and Commit. Until Commit no storage has changed.
class MoveBatch {
 public:
  struct Move {
    RegisteredStorage member;
    // Its new bytes, and after Commit its old ones. Without any, it stays where it is.
    std::shared_ptr<Storage> target = nullptr;
  };

  // `walk` is the Prefetcher's, or null.
  explicit MoveBatch(const void* walk = nullptr);
  MoveBatch(const MoveBatch&) = delete;
  MoveBatch& operator=(const MoveBatch&) = delete;
  ~MoveBatch();

  // If the member is on a place that `accepts`, or on its way there, keeps it from moving until
  // this object is gone. Several threads may do so at once. Throws if another is moving it.
  bool KeepIf(const RegisteredStorage& member, Place to, FunctionRef<bool(Place)> accepts);
  // Throws, naming the member, if it cannot move to `to` now. The result lasts until the next
  // Claim.
  Move& Claim(const RegisteredStorage& member, Place to);
  std::vector<Move>& all() { return moves_; }

  // Queues the copies on `stream`. With none, it finishes them, all other use of the old bytes, and
  // the writes to the kept members.
  void Copy(const Stream* stream);
  void Commit() noexcept;

 private:
  struct Kept {
    RegisteredStorage member;
    MoveGuard::Use use;
  };

  // Keeps other calls from moving the member. Throws if another thread's has it already.
  void Reserve(const RegisteredStorage& member, Place to);

  const void* walk_;
  std::vector<RegisteredStorage> reserved_;
  std::vector<Move> moves_;
  std::vector<Kept> kept_;
};

}  // namespace paddle_lite::offload
