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

  friend bool operator==(const EncodedRun&, const EncodedRun&) = default;
};

// The runs, end to end.
struct EncodedBytes {
  std::vector<EncodedRun> runs = {};
  // Where they lie, if not in the checkpoint's file: the unpacked copy of a compressed pickle.
  std::shared_ptr<const InputFile> file = nullptr;

  std::size_t size() const;
  friend bool operator==(const EncodedBytes&, const EncodedBytes&) = default;
};

// Decodes from front to back. Damage throws a clause.
class Decoder {
 public:
  // Both must outlive it.
  Decoder(const InputFile& file, const EncodedBytes& bytes);
  ~Decoder();

  // From within the size. Going back means starting again, from the mark if that serves, and it
  // does so only a few times for each mark.
  void Read(std::size_t offset, void* buffer, std::size_t bytes);
  // Says that later reads will come back, but no further than `offset`.
  void Mark(std::size_t offset);
  // Call it last: what was read of a run is known to be sound only at that run's end.
  void Finish();

 private:
  class RunDecoder;

  struct Position {
    std::size_t index = 0;  // Of the run.
    std::size_t run_begin = 0;
    std::unique_ptr<RunDecoder> run;  // Null before it is started.

    std::size_t offset() const;
    Position Copy() const;
  };

  void MoveTo(std::size_t offset);

  const InputFile& file_;
  const EncodedBytes& bytes_;
  Position now_;
  Position mark_;
  int restarts_ = 0;
};

}  // namespace paddle_lite::io
