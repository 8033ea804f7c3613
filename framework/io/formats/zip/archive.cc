#include "framework/io/formats/zip/archive.h"

#include <minizip/unzip.h>

#include <algorithm>
#include <array>
#include <exception>

#include "framework/io/formats/cursor.h"
#include "framework/io/formats/listing_builder.h"
#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

using enum ErrorCode;

// Deflate cannot make more of a byte.
constexpr std::size_t kLargestDeflateRatio = 1032;
constexpr uLong kEncryptedFlag = 1;

[[noreturn]] void FailAsDamaged(std::string_view what) {
  Fail(kInvalidArgument, "it is a zip archive, as PyTorch and NumPy write, but ", what, ".");
}

// minizip's view of an InputFile.
class Archive {
 public:
  explicit Archive(const InputFile& file)
      : size_(file.version().size), cursor_(file, 0, size_, kKiB) {
    zlib_filefunc64_def calls = {
        .zopen64_file = [](voidpf self, const void*, int) { return self; },
        .zread_file = [](voidpf, voidpf self, void* to,
                         uLong bytes) { return static_cast<Archive*>(self)->Read(to, bytes); },
        .ztell64_file = [](voidpf, voidpf self) -> ZPOS64_T {
          return static_cast<Archive*>(self)->cursor_.position();
        },
        .zseek64_file =
            [](voidpf, voidpf self, ZPOS64_T offset, int origin) {
              return static_cast<Archive*>(self)->Seek(offset, origin);
            },
        .zclose_file = [](voidpf, voidpf) { return 0; },
        .zerror_file = [](voidpf, voidpf) { return 1; },  // It asks only after a short read.
        .opaque = this};
    zip_.reset(unzOpen2_64(nullptr, &calls));
    Check(zip_ ? UNZ_OK : UNZ_BADZIPFILE);
  }

  std::size_t CountEntries() {
    unz_global_info64 info = {};
    Check(unzGetGlobalInfo64(zip_.get(), &info));
    return info.number_entry;
  }

  // Call it for each entry in turn.
  ZipMember ReadEntry(bool first) {
    Check(first ? unzGoToFirstFile(zip_.get()) : unzGoToNextFile(zip_.get()));
    unz_file_info64 info = {};
    Check(unzGetCurrentFileInfo64(zip_.get(), &info, name_.data(), name_.size(), nullptr, 0,
                                  nullptr, 0));
    ZipMember member = {name_.substr(0, info.size_filename)};
    if ((info.flag & kEncryptedFlag) != 0 ||
        (info.compression_method != 0 && info.compression_method != Z_DEFLATED)) {
      Fail(kUnimplemented, "its member ", Quote(member.name),
           " is encrypted, or compressed otherwise than by deflate. Unpack the archive, and zip "
           "it again.");
    }
    Check(unzOpenCurrentFile2(zip_.get(), nullptr, nullptr, /*raw=*/1));
    member.data = {info.compression_method == 0 ? EncodedRun::Encoding::kPlain
                                                : EncodedRun::Encoding::kDeflate,
                   unzGetCurrentFileZStreamPos64(zip_.get()), info.compressed_size,
                   info.uncompressed_size, static_cast<std::uint32_t>(info.crc)};
    Check(unzCloseCurrentFile(zip_.get()));
    return member;
  }

 private:
  // No exception may pass through minizip.
  uLong Read(void* to, uLong bytes) noexcept {
    try {
      const std::string_view taken = cursor_.Take(std::min<std::size_t>(bytes, cursor_.left()));
      return taken.copy(static_cast<char*>(to), taken.size());
    } catch (...) {
      failure_ = std::current_exception();
      return 0;
    }
  }

  long Seek(ZPOS64_T offset, int origin) noexcept {
    if (origin == ZLIB_FILEFUNC_SEEK_CUR) offset += cursor_.position();
    if (origin == ZLIB_FILEFUNC_SEEK_END) offset += size_;
    if (offset > size_) return -1;
    cursor_.MoveTo(offset);
    return 0;
  }

  void Check(int status) const {
    if (failure_) std::rethrow_exception(failure_);
    if (status != UNZ_OK) FailAsDamaged("it is truncated or damaged. Download or copy it again");
  }

  std::size_t size_;
  FileCursor cursor_;
  std::exception_ptr failure_;
  std::string name_ = std::string(UINT16_MAX, '\0');
  std::unique_ptr<void, int (*)(unzFile)> zip_ = {nullptr, unzClose};
};

// Where the data of the member at the file's start begins.
std::size_t FirstDataOffset(const InputFile& file) {
  constexpr std::size_t kLengthsAt = 26;  // Of its name and its extra field, which follow.
  FileCursor cursor(file, 0, file.version().size, kKiB);
  cursor.Skip(kLengthsAt);
  const std::size_t name_bytes = cursor.Read<std::uint16_t>();
  const std::size_t extra_bytes = cursor.Read<std::uint16_t>();
  return cursor.position() + name_bytes + extra_bytes;
}

// Members that share their bytes are how a small archive unpacks to terabytes.
void CheckExtents(const InputFile& file, std::vector<ZipMember>& members) {
  std::ranges::sort(members, {}, [](const ZipMember& member) { return member.data.offset; });
  // Otherwise all but the last would be lost.
  if (!members.empty() && members.front().data.offset != FirstDataOffset(file)) {
    Fail(kInvalidArgument,
         "it is several zip archives end to end, as a *.distcp file is. Convert its folder with "
         "torch.distributed.checkpoint.format_utils, or save each object to a file of its own.");
  }
  const std::size_t size = file.version().size;
  std::size_t end = 0;
  for (const ZipMember& member : members) {
    const EncodedRun& data = member.data;
    if (data.offset > size || data.stored_bytes > size - data.offset) FailAsTruncated();
    if (data.offset < end) FailAsDamaged(StrCat(Quote(member.name), " overlaps another member"));
    if (member.compressed() ? data.bytes / kLargestDeflateRatio > data.stored_bytes
                            : data.bytes != data.stored_bytes) {
      FailAsDamaged(
          StrCat(Quote(member.name), " cannot hold ", data.bytes, " bytes in ", data.stored_bytes));
    }
    end = data.offset + data.stored_bytes;
  }
}

}  // namespace

void ZipMember::Locate(ListedTensor& tensor, std::size_t offset) const {
  tensor.offset = compressed() ? offset : data.offset + offset;
  if (compressed()) tensor.encoded = std::make_shared<EncodedBytes>(EncodedBytes{{data}});
}

std::string ZipMember::ReadStart(const InputFile& file, std::size_t bytes) const {
  std::string start(std::min(bytes, data.bytes), '\0');
  Decoder(file, {{data}}).Read(0, start.data(), start.size());
  return start;
}

std::vector<ZipMember> ListZip(const InputFile& file) {
  Archive archive(file);
  const std::size_t count = archive.CountEntries();
  if (count > kMaxZipMembers) {
    Fail(kOutOfRange, "it is a zip archive of more than ", kMaxZipMembers, " members.");
  }
  std::vector<ZipMember> members;
  std::size_t name_bytes = 0;
  for (std::size_t i = 0; i < count; ++i) {
    members.push_back(archive.ReadEntry(/*first=*/i == 0));
    name_bytes += members.back().name.size();
    if (name_bytes > kMaxListedTextBytes) {
      Fail(kOutOfRange, "its members' names take more than ", kMaxListedTextBytes, " bytes.");
    }
  }
  CheckExtents(file, members);
  // Folders, and what macOS adds for each file.
  std::erase_if(members, [](const ZipMember& member) {
    return member.name.ends_with('/') || member.name.starts_with("__MACOSX/");
  });
  std::ranges::sort(members, {}, &ZipMember::name);
  const auto twice = std::ranges::adjacent_find(members, {}, &ZipMember::name);
  if (twice != members.end()) FailAsDamaged(StrCat(Quote(twice->name), " is in it twice"));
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
