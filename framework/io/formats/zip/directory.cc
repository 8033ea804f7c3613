#include "framework/io/formats/zip/directory.h"

#include <algorithm>

#include "framework/io/formats/cursor.h"
#include "framework/io/formats/listing_builder.h"
#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

using enum ErrorCode;

// Each kind of record starts with its signature.
constexpr std::string_view kEntry = "PK\1\2";
constexpr std::string_view kLocalHeader = "PK\3\4";
constexpr std::string_view kEnd = "PK\5\6";
constexpr std::string_view kEnd64 = "PK\6\6";
constexpr std::string_view kLocator64 = "PK\6\7";
constexpr std::size_t kEndBytes = 22;  // Without the comment that may follow.
constexpr std::size_t kEnd64Bytes = 56;
constexpr std::size_t kLocator64Bytes = 20;

constexpr std::uint16_t kEncryptedFlag = 1;
constexpr std::uint16_t kStored = 0;
constexpr std::uint16_t kDeflated = 8;
constexpr std::uint16_t kZip64Field = 1;

[[noreturn]] void FailAsUnreadable() {
  FailAsDamagedZip("it is truncated or damaged. Download or copy it again");
}

void Expect(FileCursor& in, std::string_view signature) {
  if (in.Take(signature.size()) != signature) FailAsUnreadable();
}

struct Directory {
  std::uint64_t entries = 0;
  std::uint64_t bytes = 0;
  std::uint64_t offset = 0;
};

std::size_t FindEnd(const InputFile& file) {
  const std::size_t size = file.version().size;
  const std::size_t tail = std::min<std::size_t>(size, kEndBytes + UINT16_MAX);
  const std::size_t found = tail < kEndBytes
                                ? std::string::npos
                                : file.ReadText(size - tail, tail).rfind(kEnd, tail - kEndBytes);
  if (found == std::string::npos) FailAsUnreadable();
  return size - tail + found;
}

Directory FindDirectory(const InputFile& file) {
  std::size_t end = FindEnd(file);
  FileCursor in(file, end, file.version().size);
  in.Skip(kEnd.size() + 6);  // The disks of a spanned archive.
  Directory directory = {in.Read<std::uint16_t>(), in.Read<std::uint32_t>(),
                         in.Read<std::uint32_t>()};
  if (end >= kEnd64Bytes + kLocator64Bytes &&
      file.ReadText(end - kLocator64Bytes, kLocator64.size()) == kLocator64) {
    end -= kEnd64Bytes + kLocator64Bytes;
    in.MoveTo(end);
    Expect(in, kEnd64);
    in.Skip(28);  // Its size, versions and disks.
    directory = {in.Read<std::uint64_t>(), in.Read<std::uint64_t>(), in.Read<std::uint64_t>()};
  }
  if (directory.bytes > end || directory.offset > end - directory.bytes) FailAsUnreadable();
  // Otherwise all but the last would be lost.
  if (directory.offset < end - directory.bytes) {
    Fail(kInvalidArgument,
         "it is several zip archives end to end, as a *.distcp file is. Convert its folder with "
         "torch.distributed.checkpoint.format_utils, or save each object to a file of its own.");
  }
  return directory;
}

// A size or an offset that does not fit 32 bits is among the extra fields, which end at `end`.
void ReadLongValues(FileCursor& in, std::size_t end, EncodedRun& data) {
  while (in.position() + 4 <= end) {
    const auto kind = in.Read<std::uint16_t>();
    const std::size_t bytes = in.Read<std::uint16_t>();
    const std::size_t next = std::min(end, in.position() + bytes);
    for (std::size_t* value : {&data.bytes, &data.stored_bytes, &data.offset}) {
      if (kind == kZip64Field && *value == UINT32_MAX) *value = in.Read<std::uint64_t>();
    }
    if (in.position() > next) FailAsUnreadable();
    in.MoveTo(next);
  }
  in.MoveTo(end);
}

// Its offset is that of its local header.
ZipMember ReadEntry(FileCursor& in) {
  Expect(in, kEntry);
  in.Skip(4);  // Versions.
  const auto flags = in.Read<std::uint16_t>();
  const auto method = in.Read<std::uint16_t>();
  in.Skip(4);  // The time.
  ZipMember member;
  member.data.crc = in.Read<std::uint32_t>();
  member.data.stored_bytes = in.Read<std::uint32_t>();
  member.data.bytes = in.Read<std::uint32_t>();
  const auto name_bytes = in.Read<std::uint16_t>();
  const auto extra_bytes = in.Read<std::uint16_t>();
  const auto comment_bytes = in.Read<std::uint16_t>();
  in.Skip(8);  // The disk and attributes.
  member.data.offset = in.Read<std::uint32_t>();
  member.name = in.Take(name_bytes);
  ReadLongValues(in, in.position() + extra_bytes, member.data);
  in.Skip(comment_bytes);

  if ((flags & kEncryptedFlag) != 0 || (method != kStored && method != kDeflated)) {
    Fail(kUnimplemented, "its member ", Quote(member.name),
         " is encrypted, or compressed otherwise than by deflate. Unpack the archive, and zip it "
         "again.");
  }
  if (method == kDeflated) member.data.encoding = EncodedRun::Encoding::kDeflate;
  return member;
}

// Returns where the member's bytes start.
std::size_t SkipLocalHeader(FileCursor& in, std::size_t offset) {
  in.MoveTo(offset);
  Expect(in, kLocalHeader);
  in.Skip(22);  // What the directory has too.
  const std::size_t name_bytes = in.Read<std::uint16_t>();
  const std::size_t extra_bytes = in.Read<std::uint16_t>();
  return in.position() + name_bytes + extra_bytes;
}

}  // namespace

std::vector<ZipMember> ReadZipDirectory(const InputFile& file) {
  const Directory directory = FindDirectory(file);
  if (directory.entries > kMaxZipMembers || directory.bytes > kMaxListedTextBytes) {
    Fail(kOutOfRange, "it is a zip archive of more than ", kMaxZipMembers, " members, or with a ",
         "directory of more than ", kMaxListedTextBytes, " bytes.");
  }
  FileCursor entries(file, directory.offset, directory.offset + directory.bytes);
  FileCursor headers(file, 0, directory.offset, kKiB);
  std::vector<ZipMember> members;
  // Some writers let a count of 16 bits wrap, so the directory's size decides.
  while (entries.left() > 0) {
    if (members.size() == kMaxZipMembers) FailAsUnreadable();
    EncodedRun& data = members.emplace_back(ReadEntry(entries)).data;
    data.offset = SkipLocalHeader(headers, data.offset);
  }
  if (members.size() < directory.entries) FailAsUnreadable();
  return members;
}

void FailAsDamagedZip(std::string_view what) {
  Fail(kInvalidArgument, "it is a zip archive, as PyTorch and NumPy write, but ", what, ".");
}

}  // namespace paddle_lite::io
