#include "framework/io/write/write_tensors.h"

#include <algorithm>
#include <atomic>
#include <thread>

#include "framework/io/formats/safetensors/header.h"
#include "framework/io/write/gather_buffer.h"
#include "framework/tensor/internal.h"
#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

// Enough that the disk has work while some fill their buffers.
constexpr std::size_t kMostWritingThreads = 4;

void CheckSavable(const std::string& name, const Tensor& tensor) {
  try {
    Operand::Read(tensor).ThrowIfFailed();
  } catch (const Error& error) {
    FailBecause(error, "tensor ", Quote(name), " cannot be read. ", error.what());
  }
}

// Cuts the file into chunks of kGatherBytes. Threads take them in order, and each fills its buffer,
// takes the checksums while that is in the cache, and writes it.
class ChunkWriter {
 public:
  ChunkWriter(const FileContent& content, OutputFile& file, const WriteOptions& options)
      : content_(content),
        file_(file),
        options_(options),
        last_((content.bytes() - 1) / kGatherBytes) {}

  void Write() {
    if (BlockChecksums* checksums = options_.checksums) {
      checksums->values.resize(DivideUp(content_.bytes(), checksums->block_bytes));
    }
    const std::size_t threads = std::min(last_, file_.sequential() ? 1 : kMostWritingThreads);
    RunOnNewThreads(threads, [&](std::size_t /*thread*/) {
      try {
        Work();
      } catch (...) {
        next_ = last_;
        throw;
      }
    });
    const std::size_t offset = last_ * kGatherBytes;
    const std::size_t bytes = content_.bytes() - offset;
    Report(offset);
    GatherBuffer buffer(bytes, content_.tensors);
    file_.WriteLast(offset, Fill(buffer, offset, bytes), bytes);
    if (options_.progress) options_.progress(total(), total());
  }

 private:
  std::size_t total() const { return content_.bytes() - content_.header.size(); }

  void Work() {
    if (next_ >= last_) return;
    GatherBuffer buffer(kGatherBytes, content_.tensors);
    for (std::size_t chunk = next_++; chunk < last_; chunk = next_++) {
      const std::size_t offset = chunk * kGatherBytes;
      file_.WriteSectors(offset, Fill(buffer, offset, kGatherBytes), kGatherBytes);
      const std::size_t written = written_ += kGatherBytes;
      if (std::this_thread::get_id() == caller_) Report(written);
    }
  }

  void Report(std::size_t written) const {
    const std::size_t header = content_.header.size();
    if (options_.progress && written > header) options_.progress(written - header, total());
  }

  const std::byte* Fill(GatherBuffer& buffer, std::size_t offset, std::size_t bytes) const {
    const std::span header = std::as_bytes(std::span(content_.header));
    if (offset < header.size()) {
      buffer.Put(0, header.subspan(offset, std::min(bytes, header.size() - offset)));
    }
    const std::vector<std::size_t>& starts = content_.starts;
    const auto first_end = std::upper_bound(starts.begin() + 1, starts.end(), offset);
    for (std::size_t i = first_end - (starts.begin() + 1);
         i < content_.tensors.size() && starts[i] < offset + bytes; ++i) {
      const std::size_t begin = std::max(starts[i], offset);
      const std::size_t end = std::min(starts[i + 1], offset + bytes);
      if (begin == end) continue;
      buffer.Put(begin - offset, content_.tensors[i], begin - starts[i], end - starts[i]);
    }
    const std::byte* data = buffer.Wait();
    if (BlockChecksums* checksums = options_.checksums) {
      const std::size_t block = checksums->block_bytes;
      for (std::size_t at = 0; at < bytes; at += block) {
        checksums->values[(offset + at) / block] = Checksum(data + at, std::min(block, bytes - at));
      }
    }
    return data;
  }

  const FileContent& content_;
  OutputFile& file_;
  const WriteOptions& options_;
  const std::size_t last_;  // The one chunk that may be short. It is written alone.
  const std::thread::id caller_ = std::this_thread::get_id();
  std::atomic<std::size_t> next_ = 0;
  std::atomic<std::size_t> written_ = 0;
};

}  // namespace

FileContent::FileContent(const std::map<std::string, Tensor>& named, const Metadata& metadata) {
  FileListing listing = {{}, metadata};
  std::size_t data_bytes = 0;
  // Wider dtypes first, so that every tensor is aligned in the file.
  for (const std::size_t width : {16, 8, 4, 2, 1}) {
    for (const auto& [name, tensor] : named) {
      if (SizeOf(tensor.dtype()) != width) continue;
      CheckSavable(name, tensor);
      tensors.push_back(tensor);
      listing.tensors.push_back({name, tensor.dtype(), tensor.dims(), data_bytes, tensor.nbytes()});
      data_bytes += tensor.nbytes();
    }
  }
  header = RenderHeader(listing);
  for (const ListedTensor& tensor : listing.tensors)
    starts.push_back(header.size() + tensor.offset);
  starts.push_back(header.size() + data_bytes);
}

void WriteTensors(const FileContent& content, OutputFile& file, const WriteOptions& options) {
  const TensorsInUse in_use(content.tensors);
  ChunkWriter(content, file, options).Write();
}

}  // namespace paddle_lite::io
