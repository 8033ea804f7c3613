#include "framework/offload/storages/registry.h"

#include <algorithm>
#include <mutex>
#include <unordered_set>
#include <utility>

#include "framework/tensor/internal.h"
#include "platform/internal.h"

namespace paddle_lite::offload {
namespace {

template <typename Map>
std::string ListKeys(const Map& map) {
  constexpr std::size_t kMostListed = 8;
  if (map.empty()) return "none";
  return ListFirst(kMostListed, map, [](const auto& entry) { return Quote(entry.first); });
}

std::mutex& Mutex() { return ProcessMutex(ProcessLock::kLeaf); }

// `members` has to outlive the lock, since it may hold a storage's last reference.
void AppendMembers(const KindMembers& kind, std::vector<RegisteredStorage>& members) {
  for (const KindEntry& entry : kind.entries) {
    RegisteredStorage& member = members.emplace_back();
    member = {entry.storage.lock(), entry.name};
    if (member.storage == nullptr) members.pop_back();
  }
}

// Undoes an Add that failed halfway: takes the entries after the first `count` off the kind.
void Truncate(Kinds& kinds, Kinds::iterator kind, std::size_t count) noexcept {
  std::list<KindEntry>& entries = kind->second.entries;
  for (; entries.size() > count; entries.pop_back()) {
    const std::shared_ptr<Storage> storage = entries.back().storage.lock();  // Add's caller has it.
    OffloadStateOf(*storage)->listings.erase(kind->first);
    if (!OffloadStateOf(*storage)->listings.empty()) continue;
    storage->Detach();
    GuardWrites(*storage);
  }
  if (entries.empty()) kinds.erase(kind);
}

}  // namespace

OffloadState::~OffloadState() {
  if (listings.empty()) return;  // An Add is being undone, and holds the lock.
  const std::lock_guard lock(Mutex());
  for (const auto& [name, listing] : listings) {
    std::list<KindEntry>& entries = listing.kind->second.entries;
    entries.erase(listing.entry);
    if (entries.empty()) kinds->erase(listing.kind);
  }
}

bool OffloadState::TryReserve() {
  const std::lock_guard lock(Mutex());
  std::thread::id nobody;
  return mover.compare_exchange_strong(nobody, std::this_thread::get_id());
}

std::shared_ptr<Storage> OffloadState::TakeIdleSpare(Place place) {
  const std::lock_guard lock(Mutex());
  const bool idle = mover == std::thread::id() && walk == nullptr;
  return idle && spare != nullptr && spare->place() == place ? std::move(spare) : nullptr;
}

std::string ToString(const TensorName& name) {
  return StrCat("tensor ", name.position, " of ", Quote(name.kind), " (", name.dtype, " ",
                name.dims, ")");
}

void GuardWrites(Storage& storage) {
  const OffloadState* state = OffloadStateOf(storage);
  const bool guard = state && state->read_only && storage.place() == state->home;
  storage.set_read_only(guard ? ReadOnly::kByOffloader : ReadOnly::kNo);
}

std::array<std::size_t, 3> StorageRegistry::KnownNames::BitsOf(std::string_view name) {
  const std::size_t hash = std::hash<std::string_view>()(name);
  return {hash % kBits, hash / kBits % kBits, hash / kBits / kBits % kBits};
}

void StorageRegistry::KnownNames::Add(std::string_view name) {
  for (const std::size_t bit : BitsOf(name)) bits_.set(bit);
}

bool StorageRegistry::KnownNames::MayHave(std::string_view name) const {
  return std::ranges::all_of(BitsOf(name), [&](std::size_t bit) { return bits_[bit]; });
}

StorageRegistry::~StorageRegistry() {
  while (const std::shared_ptr<Storage> storage = AnyStorage()) {
    storage->Detach();
    GuardWrites(*storage);
  }
}

std::shared_ptr<Storage> StorageRegistry::AnyStorage() const {
  const std::lock_guard lock(Mutex());
  for (const auto& [name, kind] : *kinds_) {
    for (const KindEntry& entry : kind.entries) {
      if (std::shared_ptr<Storage> storage = entry.storage.lock()) return storage;
    }
  }
  return nullptr;
}

std::string StorageRegistry::Objection(const Tensor& tensor, const KindOptions& options) const {
  const Storage* storage = TensorAccess::StorageOf(tensor);
  if (storage == nullptr) return "it has no memory. Make it with Empty first";
  if (TensorAccess::IsHostView(tensor)) return "it is a HostView. Add the tensor that it views";
  if (storage->role() == StorageRole::kSymmetric) {
    return "it is symmetric memory, which other ranks address. Add a Clone";
  }
  if (storage->role() == StorageRole::kCached) return "it is a WeightCache's. Add a Clone";
  if (storage->Has(MoveBlocker::kExport)) {
    return "it is exported through DLPack. Drop the consumer's tensor first";
  }
  if (const OffloadState* state = OffloadStateOf(*storage)) {
    if (state->kinds != kinds_) return "another Offloader has its storage";
    if (state->read_only == options.read_only &&
        state->home == options.home.value_or(state->home)) {
      return "";
    }
    return StrCat("its storage is in ", Quote(state->listings.begin()->first), " as ",
                  state->read_only ? "read-only" : "writable", " with its home on ", state->home,
                  ". Give it the same options");
  }
  if (!storage->pooled()) {
    return "it is borrowed memory, which only its owner can move or free. Add a Clone";
  }
  if (is_cuda_pinned_place(options.home.value_or(tensor.place()))) {
    return "pinned memory cannot be its home. Name its device or the CPU in the `home` option";
  }
  if (is_gpu_place(tensor.place()) && options.home.value_or(tensor.place()) != tensor.place()) {
    return StrCat("it is on ", tensor.place(), ", which is neither the host nor its home, ",
                  *options.home);
  }
  return "";
}

void StorageRegistry::List(const Tensor& tensor, Kinds::iterator kind, std::size_t position,
                           const KindOptions& options) {
  const std::shared_ptr<Storage> storage = TensorAccess::ShareStorage(tensor);
  OffloadState* state = OffloadStateOf(*storage);
  if (state != nullptr && state->listings.contains(kind->first)) return;
  // Whatever allocates comes first, so that a failure changes nothing.
  std::shared_ptr<OffloadState> made;
  if (state == nullptr) {
    made = std::make_shared<OffloadState>(kinds_, options.home.value_or(storage->place()),
                                          options.read_only);
    state = made.get();
  }
  std::list<KindEntry> entry = {
      {storage, std::make_shared<TensorName>(
                    TensorName{kind->first, position, tensor.dtype(), tensor.dims()})}};
  state->listings.emplace(kind->first, OffloadState::Listing{kind, entry.begin()});
  kind->second.entries.splice(kind->second.entries.end(), entry);
  if (made == nullptr) return;
  storage->Attach(StorageRole::kMovable, std::move(made));
  GuardWrites(*storage);
}

void StorageRegistry::Add(const std::string& kind_name, std::span<const Tensor> tensors,
                          const KindOptions& options) {
  if (options.home && is_gpu_place(*options.home)) cuda::RequireDevice(options.home->device());
  const std::lock_guard lock(Mutex());
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const std::string objection = Objection(tensors[i], options);
    if (objection.empty()) continue;
    Fail(ErrorCode::kInvalidArgument, "Cannot add tensor ", i, " (", tensors[i].dtype(), " ",
         tensors[i].dims(), ") to ", Quote(kind_name), ": ", objection, ".");
  }

  if (!tensors.empty()) {
    const auto kind = kinds_->try_emplace(kind_name).first;
    const std::size_t listed = kind->second.entries.size();
    try {
      for (std::size_t i = 0; i < tensors.size(); ++i) {
        List(tensors[i], kind, kind->second.added + i, options);
      }
    } catch (...) {
      Truncate(*kinds_, kind, listed);
      throw;
    }
    kind->second.added += tensors.size();
  }
  known_.Add(kind_name);
}

std::vector<RegisteredStorage> StorageRegistry::Find(std::span<const std::string> kinds) const {
  std::vector<RegisteredStorage> members;
  std::unique_lock lock(Mutex());
  for (const std::string& name : kinds) {
    if (const auto found = kinds_->find(name); found != kinds_->end()) {
      AppendMembers(found->second, members);
    } else if (!known_.MayHave(name)) {
      Fail(ErrorCode::kNotFound, "The Offloader has no kind ", Quote(name), ". It has ",
           ListKeys(*kinds_), ".");
    }
  }
  lock.unlock();
  std::unordered_set<const Storage*> seen;
  std::erase_if(members, [&](const RegisteredStorage& member) {
    return !seen.insert(member.storage.get()).second;
  });
  return members;
}

std::vector<RegisteredStorage> StorageRegistry::All() const {
  std::vector<RegisteredStorage> members;
  const std::lock_guard lock(Mutex());
  for (const auto& [name, kind] : *kinds_) AppendMembers(kind, members);
  return members;
}

void StorageRegistry::DropSpares(Place place) {
  for (const RegisteredStorage& member : All()) {
    std::shared_ptr<Storage> spare = member.state().TakeIdleSpare(place);
    if (spare == nullptr) continue;
    ++drops_;
    spare = nullptr;
    ++drops_;
  }
}

}  // namespace paddle_lite::offload
