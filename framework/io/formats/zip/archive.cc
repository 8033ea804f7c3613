#include "framework/io/formats/zip/archive.h"

#include <algorithm>

#include "framework/io/formats/cursor.h"
#include "framework/io/formats/zip/directory.h"
#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

using enum ErrorCode;

// Deflate cannot make more of a byte.
constexpr std::size_t kLargestDeflateRatio = 1032;

// Members that share their bytes are how a small archive unpacks to terabytes.
void CheckExtents(const InputFile& file, std::vector<ZipMember>& members) {
  std::ranges::sort(members, {}, [](const ZipMember& member) { return member.data.offset; });
  const std::size_t size = file.version().size;
  std::size_t end = 0;
  for (const ZipMember& member : members) {
    const EncodedRun& data = member.data;
    if (data.offset > size || data.stored_bytes > size - data.offset) FailAsTruncated();
    if (data.offset < end) FailAsDamagedZip(StrCat(Quote(member.name), " overlaps another member"));
    if (member.compressed() ? data.bytes / kLargestDeflateRatio > data.stored_bytes
                            : data.bytes != data.stored_bytes) {
      FailAsDamagedZip(
          StrCat(Quote(member.name), " cannot hold ", data.bytes, " bytes in ", data.stored_bytes));
    }
    end = data.offset + data.stored_bytes;
  }
}

}  // namespace

std::string ZipMember::ReadStart(const InputFile& file, std::size_t bytes) const {
  std::string start(std::min(bytes, data.bytes), '\0');
  Decoder(file, {{data}}).Read(0, start.data(), start.size());
  return start;
}

std::vector<ZipMember> ListZip(const InputFile& file) {
  std::vector<ZipMember> members = ReadZipDirectory(file);
  CheckExtents(file, members);
  // Folders, and what macOS adds for each file.
  std::erase_if(members, [](const ZipMember& member) {
    return member.name.ends_with('/') || member.name.starts_with("__MACOSX/");
  });
  std::ranges::sort(members, {}, &ZipMember::name);
  const auto twice = std::ranges::adjacent_find(members, {}, &ZipMember::name);
  if (twice != members.end()) FailAsDamagedZip(StrCat(Quote(twice->name), " is in it twice"));
  return members;
}

const ZipMember* FindMember(const std::vector<ZipMember>& members, std::string_view name) {
  const auto found = std::ranges::lower_bound(members, name, {}, &ZipMember::name);
  return found != members.end() && found->name == name ? &*found : nullptr;
}

std::shared_ptr<const InputFile> Unpack(const InputFile& file, const ZipMember& member) {
  if (member.data.bytes > kMaxUnpackedBytes) {
    Fail(kOutOfRange, "its compressed pickle ", Quote(member.name), " has ", member.data.bytes,
         " bytes, and may have ", kMaxUnpackedBytes, ". Save it without compression.");
  }
  const EncodedBytes encoded = {{member.data}};
  Decoder decoder(file, encoded);
  std::string content(member.data.bytes, '\0');
  decoder.Read(0, content.data(), content.size());
  decoder.Finish();
  return std::make_shared<InputFile>(file.version().path, std::move(content));
}

}  // namespace paddle_lite::io
