#include "framework/io/formats/pytorch/format.h"

#include <algorithm>
#include <utility>

#include "framework/io/formats/pickle/member_pickle.h"
#include "framework/io/formats/pickle/walk.h"
#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

using enum ErrorCode;

constexpr std::int64_t kOldProtocol = 1001;

// With its slash, or empty if the pickle is at the top. Nothing if there is not exactly one.
std::optional<std::string> FolderOfPickle(const std::vector<ZipMember>& members) {
  std::optional<std::string> found;
  for (const ZipMember& member : members) {
    if (!("/" + member.name).ends_with("/data.pkl")) continue;
    if (found) return std::nullopt;
    found = member.name.substr(0, member.name.rfind('/') + 1);
  }
  return found;
}

FileListing ListTensors(const Pickle& pickle, const TorchStorages& storages) {
  ListingBuilder listing;
  WalkPickle(pickle, storages, "", listing);
  return std::move(listing).FinishWithDistinctNames();
}

// Each is its number of elements, and then they. Only the pickle says how wide they are.
TorchStorages FindOldStorages(const Pickle& pickle, FileCursor& cursor) {
  std::map<std::string_view, TorchStorageId> ids;
  for (const PickleValue& value : pickle.values()) {
    if (const auto id = TorchStorageId::Of(value)) ids.emplace(id->key, *id);
  }
  TorchStorages storages;
  const Pickle keys(cursor);
  for (const PickleValue* key : keys.root().items) {
    const auto id = ids.find(key->short_text());
    if (id == ids.end()) {
      Fail(kInvalidArgument, "its storage ", Quote(key->short_text()), " belongs to no tensor.");
    }
    std::size_t bytes = 0;
    if (__builtin_mul_overflow(cursor.Read<std::uint64_t>(), SizeOf(id->second.dtype()), &bytes)) {
      FailAsTruncated();
    }
    storages.runs.emplace(
        id->first, EncodedRun{.offset = cursor.position(), .stored_bytes = bytes, .bytes = bytes});
    cursor.Skip(bytes);
  }
  return storages;
}

}  // namespace

bool IsTorchArchive(const std::vector<ZipMember>& members) {
  for (const ZipMember& member : members) {
    if (member.name.ends_with("/constants.pkl")) {
      Fail(kUnimplemented,
           "it is a TorchScript archive, which is a program. Convert it in a PyTorch that can run "
           "it: ",
           "torch.save(torch.jit.load(path).state_dict(), new_path).");
    }
    if (member.name.ends_with("/archive_format")) {
      Fail(kUnimplemented, "it is a program from torch.export. Convert it: ",
           "torch.save(torch.export.load(path).state_dict, new_path).");
    }
  }
  return FolderOfPickle(members).has_value();
}

FileListing ListTorchArchive(const InputFile& file, const std::vector<ZipMember>& members) {
  const std::string folder = *FolderOfPickle(members);
  const std::string data_folder = folder + "data/";
  TorchStorages storages;
  for (const ZipMember& member : members) {
    if (!member.name.starts_with(data_folder)) continue;
    storages.runs.emplace(member.name.substr(data_folder.size()), member.data);
  }
  if (const ZipMember* order = FindMember(members, folder + "byteorder")) {
    storages.big_endian = order->ReadStart(file, 3) == "big";
  }
  return ListTensors(ParseMember(file, *FindMember(members, folder + "data.pkl"), 0), storages);
}

FileListing ListOldTorchFile(FileCursor& cursor) {
  if (Pickle(cursor).root().number != kOldProtocol) {
    Fail(kUnimplemented, "it is in PyTorch's older format, but not in version ", kOldProtocol, ".");
  }
  {
    const Pickle about_the_writer(cursor);  // Storages are little-endian whatever it says.
  }
  const Pickle pickle(cursor);
  const TorchStorages storages = FindOldStorages(pickle, cursor);
  RefuseTrailingBytes(cursor);
  return ListTensors(pickle, storages);
}

}  // namespace paddle_lite::io
