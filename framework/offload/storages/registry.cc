#include "framework/offload/storages/registry.h"

#include <algorithm>
#include <mutex>
#include <unordered_set>
#include <utility>

#include "framework/tensor/storage/tensor_access.h"
#include "platform/base/fail.h"
#include "platform/cuda/runtime.h"
#include "platform/os/fork.h"

namespace paddle_lite::offload {
namespace {

template <typename Map>
std::string ListKeys(const Map& map) {
  constexpr std::size_t kMostListed = 8;
  std::string list;
  std::size_t count = 0;
  for (const auto& [key, value] : map) {
    if (count == kMostListed) return StrCat(list, " and ", map.size() - count, " more");
    list += (count++ == 0 ? "" : ", ") + Quote(key);
  }
  return map.empty() ? "none" : list;
}

std::mutex& Mutex() { return ProcessMutex(ProcessLock::kLeaf); }

// `members` has to outlive the lock, since it may hold a storage's last reference.
void AppendMembers(const Kind& kind, std::vector<Member>& members) {
  for (const Entry& entry : kind.entries) {
    Member& member = members.emplace_back();
    member = {entry.storage.lock(), entry.name};
    if (member.storage == nullptr) members.pop_back();
  }
}

// Undoes an Add that failed halfway: takes the entries after the first `count` off the kind.
void Truncate(Kinds& kinds, Kinds::iterator kind, std::size_t count) noexcept {
  std::list<Entry>& entries = kind->second.entries;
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

Residence::~Residence() {
  if (listings.empty()) return;  // An Add is being undone, and holds the lock.
  const std::lock_guard lock(Mutex());
  for (const auto& [name, listing] : listings) {
    std::list<Entry>& entries = listing.kind->second.entries;
    entries.erase(listing.entry);
    if (entries.empty()) kinds->erase(listing.kind);
  }
}

bool Residence::TryReserve() {
  const std::lock_guard lock(Mutex());
  std::thread::id nobody;
  return mover.compare_exchange_strong(nobody, std::this_thread::get_id());
}

std::shared_ptr<Storage> Residence::TakeIdleSpare(Place place) {
  const std::lock_guard lock(Mutex());
  const bool idle = mover == std::thread::id() && walk == nullptr;
  return idle && spare != nullptr && spare->place() == place ? std::move(spare) : nullptr;
}

std::string ToString(const Name& name) {
  return StrCat("tensor ", name.position, " of ", Quote(name.kind), " (", name.dtype, " ",
                name.dims, ")");
}

void GuardWrites(Storage& storage) {
  const Residence* residence = OffloadStateOf(storage);
  const bool guard = residence && residence->read_only && storage.place() == residence->home;
  storage.set_read_only(guard ? ReadOnly::kByOffloader : ReadOnly::kNo);
}

std::array<std::size_t, 3> Registry::KnownNames::BitsOf(std::string_view name) {
  const std::size_t hash = std::hash<std::string_view>()(name);
  return {hash % kBits, hash / kBits % kBits, hash / kBits / kBits % kBits};
}

void Registry::KnownNames::Add(std::string_view name) {
  for (const std::size_t bit : BitsOf(name)) bits_.set(bit);
}

bool Registry::KnownNames::MayHave(std::string_view name) const {
  return std::ranges::all_of(BitsOf(name), [&](std::size_t bit) { return bits_[bit]; });
}

Registry::~Registry() {
  while (const std::shared_ptr<Storage> storage = AnyStorage()) {
    storage->Detach();
    GuardWrites(*storage);
  }
}

std::shared_ptr<Storage> Registry::AnyStorage() const {
  const std::lock_guard lock(Mutex());
  for (const auto& [name, kind] : *kinds_) {
    for (const Entry& entry : kind.entries) {
      if (std::shared_ptr<Storage> storage = entry.storage.lock()) return storage;
    }
  }
  return nullptr;
}

std::string Registry::Objection(const Tensor& tensor, const KindOptions& options) const {
  const Storage* storage = TensorAccess::StorageOf(tensor);
  if (storage == nullptr) return "it has no memory. Make it with Empty first";
  if (TensorAccess::IsHostView(tensor)) return "it is a HostView. Add the tensor that it views";
  if (storage->role() == StorageRole::kSymmetric) {
    return "it is symmetric memory, which other ranks address. Add a Clone";
  }
  if (storage->Has(Hold::kExport)) {
    return "it is exported through DLPack. Drop the consumer's tensor first";
  }
  if (const Residence* residence = OffloadStateOf(*storage)) {
    if (residence->kinds != kinds_) return "another Offloader has its storage";
    if (residence->read_only == options.read_only &&
        residence->home == options.home.value_or(residence->home)) {
      return "";
    }
    return StrCat("its storage is in ", Quote(residence->listings.begin()->first), " as ",
                  residence->read_only ? "read-only" : "writable", " with its home on ",
                  residence->home, ". Give it the same options");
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

void Registry::List(const Tensor& tensor, Kinds::iterator kind, std::size_t position,
                    const KindOptions& options) {
  const std::shared_ptr<Storage> storage = TensorAccess::ShareStorage(tensor);
  Residence* residence = OffloadStateOf(*storage);
  if (residence != nullptr && residence->listings.contains(kind->first)) return;
  // Whatever allocates comes first, so that a failure changes nothing.
  std::shared_ptr<Residence> made;
  if (residence == nullptr) {
    made = std::make_shared<Residence>(kinds_, options.home.value_or(storage->place()),
                                       options.read_only);
    residence = made.get();
  }
  std::list<Entry> entry = {{storage, std::make_shared<Name>(Name{kind->first, position,
                                                                  tensor.dtype(), tensor.dims()})}};
  residence->listings.emplace(kind->first, Residence::Listing{kind, entry.begin()});
  kind->second.entries.splice(kind->second.entries.end(), entry);
  if (made == nullptr) return;
  storage->Attach(StorageRole::kMovable, std::move(made));
  GuardWrites(*storage);
}

void Registry::Add(const std::string& kind_name, std::span<const Tensor> tensors,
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

std::vector<Member> Registry::Find(std::span<const std::string> kinds) const {
  std::vector<Member> members;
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
  std::erase_if(members,
                [&](const Member& member) { return !seen.insert(member.storage.get()).second; });
  return members;
}

std::vector<Member> Registry::All() const {
  std::vector<Member> members;
  const std::lock_guard lock(Mutex());
  for (const auto& [name, kind] : *kinds_) AppendMembers(kind, members);
  return members;
}

void Registry::DropSpares(Place place) {
  for (const Member& member : All()) {
    std::shared_ptr<Storage> spare = member.residence().TakeIdleSpare(place);
    if (spare == nullptr) continue;
    ++drops_;
    spare = nullptr;
    ++drops_;
  }
}

}  // namespace paddle_lite::offload
