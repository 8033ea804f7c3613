#include "framework/io/formats/numpy/format.h"

#include <algorithm>
#include <utility>

#include "framework/io/formats/numpy/npy_header.h"
#include "framework/io/formats/other_formats.h"
#include "framework/io/formats/pickle/member_pickle.h"
#include "framework/io/formats/pickle/walk.h"

namespace paddle_lite::io {
namespace {

using enum ErrorCode;

constexpr std::string_view kEnding = ".npy";

bool IsArray(const ZipMember& member) { return member.name.ends_with(kEnding); }

class ArrayLister {
 public:
  explicit ArrayLister(const InputFile& file) : file_(file) {}

  // A lone array has no name.
  void Add(const ZipMember& member, const std::optional<std::string>& name) {
    ListedTensor array = {name.value_or("tensor")};
    const std::size_t start = NpyDataStart(member.ReadStart(file_, kNpyPrefixBytes), array.name);
    if (start > member.data.bytes) FailAsTruncated();
    listing_.Count(start);
    const NpyHeader header = ParseNpyHeader(member.ReadStart(file_, start), array.name);
    if (header.type.holds_objects()) return AddObjects(member, start, name.value_or(""));

    array.dims = header.dims;
    header.type.Describe(array, header.column_major);
    const std::size_t bytes = header.type.BytesOf(array);
    if (bytes > member.data.bytes - start) FailAsTruncated();
    if (bytes < member.data.bytes - start) {
      Fail(kInvalidArgument, "array ", Quote(array.name), " is followed by ",
           member.data.bytes - start - bytes, " trailing bytes. If they are more arrays, save ",
           "them together with numpy.savez.");
    }
    if (header.type.holds_text()) {
      const auto read = [&] { return member.ReadStart(file_, start + bytes).substr(start); };
      return header.type.AddText(array, read, listing_);
    }
    LocateIn(member.data, start, array);
    listing_.AddTensor(std::move(array));
  }

  FileListing Finish() && { return std::move(listing_).FinishWithDistinctNames(); }

 private:
  // The array is a pickle.
  void AddObjects(const ZipMember& member, std::size_t start, const std::string& name) {
    if (member.compressed()) listing_.Count(std::min(member.data.bytes, kMaxUnpackedBytes));
    WalkPickle(ParseMember(file_, member, start), {}, name, listing_);
  }

  const InputFile& file_;
  ListingBuilder listing_;
};

}  // namespace

FileListing ListNpy(const InputFile& file) {
  const std::size_t size = file.version().size;
  ArrayLister lister(file);
  lister.Add({.data = {.stored_bytes = size, .bytes = size}}, std::nullopt);
  FileListing listing = std::move(lister).Finish();
  if (listing.tensors.empty()) {
    Fail(kInvalidArgument, "it is a NumPy array of strings or of pickled objects, and holds no ",
         "tensor.");
  }
  return listing;
}

bool IsNpz(const std::vector<ZipMember>& members) {
  return members.empty() || std::ranges::any_of(members, IsArray);
}

FileListing ListNpz(const InputFile& file, const std::vector<ZipMember>& members) {
  ArrayLister lister(file);
  for (const ZipMember& member : members) {
    if (IsArray(member)) {
      lister.Add(member, member.name.substr(0, member.name.size() - kEnding.size()));
    } else if (member.ReadStart(file, kNpyMagic.size()) == kNpyMagic) {
      lister.Add(member, member.name);
    } else if (HasModelExtension(ToLower(member.name))) {
      Fail(kInvalidArgument, "it is a zip archive with ", Quote(member.name),
           " beside NumPy's arrays. Unpack it first.");
    }
  }
  return std::move(lister).Finish();
}

}  // namespace paddle_lite::io
