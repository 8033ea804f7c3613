// Bytes that a file does not hold as one plain run, and how to get them back.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "framework/io/file/input_file.h"

namespace paddle_lite::io {

struct EncodedRun {
  enum class Encoding : std::uint8_t {
    kPlain,
    kLatin1,   // Each byte is a character of UTF-8 text, as in a pickle of protocol 2.
    kDeflate,  // As in a zip archive.
  };

  Encoding encoding = Encoding::kPlain;
  std::size_t offset = 0;
  std::size_t stored_bytes = 0;
  std::size_t bytes = 0;  // Once decoded.
  std::uint32_t crc = 0;  // Of those, for kDeflate.
};

// The runs, end to end.
struct EncodedBytes {
  std::vector<EncodedRun> runs = {};
  // Where they lie, if not in the checkpoint's file: the unpacked copy of a compressed pickle.
  std::shared_ptr<const InputFile> file = nullptr;

  std::size_t size() const;
};

// Decodes from front to back. Damage throws a clause.
class Decoder {
 public:
  // Both must outlive it.
  Decoder(const InputFile& file, const EncodedBytes& bytes);
  ~Decoder();

  // From within the size. Going back means starting again, which it does only a few times.
  void Read(std::size_t offset, void* buffer, std::size_t bytes);
  // Call it last: what was read of a run is known to be sound only at that run's end.
  void Finish();

 private:
  class RunDecoder;

  const InputFile& file_;
  const EncodedBytes& bytes_;
  std::size_t index_ = 0;  // Of the run at hand.
  std::size_t run_begin_ = 0;
  std::unique_ptr<RunDecoder> run_;
  int restarts_ = 0;
};

}  // namespace paddle_lite::io
