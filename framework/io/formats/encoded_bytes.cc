#include "framework/io/formats/encoded_bytes.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <array>
#include <new>

#include "framework/io/formats/cursor.h"

namespace paddle_lite::io {
namespace {

using enum EncodedRun::Encoding;

constexpr std::size_t kInputBytes = 64 * kKiB;
// Only a view that overlaps itself goes back so often, and each time may cost all of it.
constexpr int kMostRestarts = 16;

[[noreturn]] void FailAsDamaged(std::string_view what) {
  Fail(ErrorCode::kInvalidArgument, "the file is damaged: ", what, ". Download or copy it again.");
}

}  // namespace

class Decoder::RunDecoder {
 public:
  RunDecoder(const InputFile& file, const EncodedRun& run)
      : run_(run), input_(file, run.offset, run.offset + run.stored_bytes, kInputBytes) {
    if (run.encoding == kDeflate && inflateInit2(&stream_, -MAX_WBITS) != Z_OK) {
      throw std::bad_alloc();
    }
  }
  RunDecoder(const RunDecoder& other)
      : run_(other.run_), input_(other.input_), position_(other.position_), crc_(other.crc_) {
    if (run_.encoding == kDeflate &&
        inflateCopy(&stream_, const_cast<z_stream*>(&other.stream_)) != Z_OK) {
      throw std::bad_alloc();
    }
  }
  RunDecoder& operator=(const RunDecoder&) = delete;
  ~RunDecoder() {
    if (run_.encoding == kDeflate) inflateEnd(&stream_);
  }

  std::size_t position() const { return position_; }

  void SkipTo(std::size_t position) {
    if (run_.encoding == kPlain) position_ = position;
    std::array<unsigned char, 16 * kKiB> skipped;
    while (position_ < position) {
      Read(skipped.data(), std::min(skipped.size(), position - position_));
    }
  }

  void Read(unsigned char* to, std::size_t bytes) {
    if (run_.encoding == kPlain) {
      input_.file().Read(run_.offset + position_, to, bytes);
    } else if (run_.encoding == kLatin1) {
      ReadLatin1(to, to + bytes);
    } else if (Inflate(to, bytes) < bytes) {
      FailAsDamaged("a compressed member is shorter than it says");
    }
    position_ += bytes;
  }

  void Finish() {
    if (run_.encoding == kLatin1 && position_ == run_.bytes && input_.left() > 0) {
      FailAsDamaged("an array has more bytes than its shape");
    }
    if (run_.encoding != kDeflate) return;
    SkipTo(run_.bytes);
    if (unsigned char more = 0; Inflate(&more, 1) > 0) {
      FailAsDamaged("a compressed member is longer than it says");
    }
    if (crc_ != run_.crc) FailAsDamaged("a compressed member fails its checksum");
  }

 private:
  void ReadLatin1(unsigned char* to, const unsigned char* end) {
    while (to != end) {
      const std::string_view text = input_.Peek(input_.left() == 1 ? 1 : 2);
      // Its last byte waits for the next round, unless it is the run's last. A string ends in a 0.
      const std::size_t stop = std::max<std::size_t>(1, text.size() - 1);
      const auto* from = reinterpret_cast<const unsigned char*>(text.data());
      std::size_t at = 0;
      unsigned wrong = 0;
      // Weights are random bytes, on which a branch would be mispredicted half of the time.
      for (; at < stop && to != end; ++to) {
        const unsigned first = from[at];
        const unsigned second = from[at + 1];
        const unsigned has_second = first >> 7;
        const unsigned mask = 0 - has_second;
        *to = static_cast<unsigned char>((first & ~mask) | ((first << 6 | (second & 0x3F)) & mask));
        wrong |= (((first & 0xFE) ^ 0xC2) | ((second & 0xC0) ^ 0x80)) & mask;
        at += 1 + has_second;
      }
      if (wrong != 0) FailAsDamaged("an array's text is not of bytes");
      input_.Skip(at);
    }
  }

  // Returns how many it got before the stream ended.
  std::size_t Inflate(unsigned char* to, std::size_t bytes) {
    std::size_t done = 0;
    for (int status = Z_OK; done < bytes && status != Z_STREAM_END;) {
      const std::string_view input = input_.Peek(std::min<std::size_t>(1, input_.left()));
      stream_.next_in = reinterpret_cast<const Bytef*>(input.data());
      stream_.avail_in = static_cast<uInt>(input.size());
      stream_.next_out = to + done;
      stream_.avail_out = static_cast<uInt>(std::min(bytes - done, kGiB));
      status = inflate(&stream_, Z_NO_FLUSH);
      if (status == Z_MEM_ERROR) throw std::bad_alloc();
      if (status != Z_OK && status != Z_STREAM_END) {
        FailAsDamaged("a compressed member cannot be unpacked");
      }
      input_.Skip(input.size() - stream_.avail_in);
      done = stream_.next_out - to;
    }
    crc_ = crc32_z(crc_, to, done);
    return done;
  }

  const EncodedRun& run_;
  FileCursor input_;
  std::size_t position_ = 0;
  z_stream stream_ = {};
  uLong crc_ = 0;
};

std::size_t EncodedBytes::size() const {
  std::size_t total = 0;
  for (const EncodedRun& run : runs) total += run.bytes;
  return total;
}

Decoder::Decoder(const InputFile& file, const EncodedBytes& bytes)
    : file_(bytes.file ? *bytes.file : file), bytes_(bytes) {}

Decoder::~Decoder() = default;

std::size_t Decoder::Position::offset() const { return run_begin + (run ? run->position() : 0); }

Decoder::Position Decoder::Position::Copy() const {
  return {index, run_begin, run ? std::make_unique<RunDecoder>(*run) : nullptr};
}

void Decoder::MoveTo(std::size_t offset) {
  if (offset < now_.offset()) {
    if (++restarts_ > kMostRestarts) {
      Fail(ErrorCode::kUnimplemented,
           "a compressed tensor overlaps itself. Load it in PyTorch and save it again.");
    }
    now_ = offset >= mark_.offset() ? mark_.Copy() : Position();
  }
  while (offset >= now_.run_begin + bytes_.runs[now_.index].bytes) {
    Finish();
    now_ = {now_.index + 1, now_.run_begin + bytes_.runs[now_.index].bytes, nullptr};
  }
  if (!now_.run) now_.run = std::make_unique<RunDecoder>(file_, bytes_.runs[now_.index]);
  now_.run->SkipTo(offset - now_.run_begin);
}

void Decoder::Read(std::size_t offset, void* buffer, std::size_t bytes) {
  for (std::size_t done = 0; done < bytes;) {
    MoveTo(offset + done);
    const std::size_t run_end = now_.run_begin + bytes_.runs[now_.index].bytes;
    const std::size_t part = std::min(bytes - done, run_end - now_.offset());
    now_.run->Read(static_cast<unsigned char*>(buffer) + done, part);
    done += part;
  }
}

void Decoder::Mark(std::size_t offset) {
  restarts_ = 0;
  MoveTo(offset);
  mark_ = now_.Copy();
}

void Decoder::Finish() {
  if (now_.run) now_.run->Finish();
}

}  // namespace paddle_lite::io
