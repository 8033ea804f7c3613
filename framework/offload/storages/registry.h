// Which storages an Offloader has, and under which kinds.
//
// Note [Listings]: a storage takes itself off its kinds as it dies, and a kind goes with its last
// storage. That happens on any thread, in a forked child too, so every Kinds and every storage's
// listings are under ProcessLock::kLeaf. No storage may be dropped with that lock held.
#pragma once

#include <array>
#include <atomic>
#include <bitset>
#include <cstddef>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "framework/offload/offloader.h"
#include "framework/tensor/internal.h"
#include "memory/internal.h"

namespace paddle_lite::offload {

class MoveBatch;

// How errors point to a registered tensor.
struct TensorName {
  std::string kind;
  std::size_t position;
  DType dtype;
  Shape dims;
};
std::string ToString(const TensorName& name);

struct KindEntry {
  std::weak_ptr<Storage> storage;
  std::shared_ptr<const TensorName> name;
};

struct KindMembers {
  std::list<KindEntry> entries;
  std::size_t added = 0;
};
using Kinds = std::map<std::string, KindMembers>;

// What a registered storage carries. It is offloaded while its place is not `home`.
struct OffloadState {
  struct Listing {
    Kinds::iterator kind;
    std::list<KindEntry>::iterator entry;
  };

  OffloadState(std::shared_ptr<Kinds> all, Place its_home, bool is_read_only)
      : kinds(std::move(all)), home(its_home), read_only(is_read_only) {}
  OffloadState(const OffloadState&) = delete;
  OffloadState& operator=(const OffloadState&) = delete;
  ~OffloadState();

  // Makes this thread the mover, unless there is one.
  bool TryReserve();
  // The spare, if it is on `place` and no move or walk has the storage. Any thread may call it.
  std::shared_ptr<Storage> TakeIdleSpare(Place place);

  const std::shared_ptr<Kinds> kinds;  // Its Offloader's.
  const Place home;
  const bool read_only;
  std::map<std::string_view, Listing> listings;  // By the kind's name.
  // The walk whose slot holds its bytes.
  std::atomic<const void*> walk{nullptr};

  // The thread that may move it. Only that thread uses the members below, but for TakeIdleSpare.
  std::atomic<std::thread::id> mover{};
  // The call that is about to move it, and may be inside an out-of-memory callback.
  const MoveBatch* moves = nullptr;
  // At home: the host bytes that it came from. Those of a read-only storage still equal its own.
  std::shared_ptr<Storage> spare;
  // Where it last was at home, in a block of its own.
  memory::BlockSite site;
  // Its arena's, when it came home. A later one has left the spare behind.
  std::uint64_t discards = 0;
};

// Null unless an Offloader has the storage.
inline OffloadState* OffloadStateOf(const Storage& storage) {
  return storage.movable() ? static_cast<OffloadState*>(storage.attachment()) : nullptr;
}

struct RegisteredStorage {
  std::shared_ptr<Storage> storage;
  std::shared_ptr<const TensorName> name;

  OffloadState& state() const { return *static_cast<OffloadState*>(storage->attachment()); }
  bool at_home() const { return storage->place() == state().home; }
};

// Makes writes to a registered storage throw wherever they would be lost.
void GuardWrites(Storage& storage);

// Thread-safe.
class StorageRegistry {
 public:
  StorageRegistry() = default;
  StorageRegistry(const StorageRegistry&) = delete;
  StorageRegistry& operator=(const StorageRegistry&) = delete;
  ~StorageRegistry();

  void Add(const std::string& kind, std::span<const Tensor> tensors, const KindOptions& options);

  // Each live storage of `kinds` once, in the order of registration. Throws for an unknown kind.
  std::vector<RegisteredStorage> Find(std::span<const std::string> kinds) const;
  // Each live storage, once for each of its kinds.
  std::vector<RegisteredStorage> All() const;

  // Frees the buffers on `place` that storages at home keep for later.
  void DropSpares(Place place);
  // It changes before and after each such buffer is freed, by any thread.
  std::uint64_t drops() const { return drops_; }

 private:
  // A kind whose tensors have died is still a valid name, and a misspelt one is not. This tells
  // them apart in constant memory, as a Bloom filter: it never denies a name that was added, and
  // after 1,000 names it takes one in 10,000 others for such a name.
  class KnownNames {
   public:
    void Add(std::string_view name);
    bool MayHave(std::string_view name) const;

   private:
    static constexpr std::size_t kBits = 1 << 16;
    static std::array<std::size_t, 3> BitsOf(std::string_view name);

    std::bitset<kBits> bits_;
  };

  // Why `tensor` cannot be added, or nothing. It needs the lock, as the next one does.
  std::string Objection(const Tensor& tensor, const KindOptions& options) const;
  void List(const Tensor& tensor, Kinds::iterator kind, std::size_t position,
            const KindOptions& options);
  // Null if there is none.
  std::shared_ptr<Storage> AnyStorage() const;

  const std::shared_ptr<Kinds> kinds_ = std::make_shared<Kinds>();
  KnownNames known_;
  std::atomic<std::uint64_t> drops_{0};
};

}  // namespace paddle_lite::offload
