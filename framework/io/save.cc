#include <algorithm>
#include <utility>

#include "framework/io/checkpoint/file_name.h"
#include "framework/io/file/atomic_file.h"
#include "framework/io/formats/safetensors/header.h"
#include "framework/io/safetensors.h"
#include "framework/tensor/factories.h"
#include "framework/tensor/internal.h"
#include "memory/copy.h"
#include "platform/internal.h"

namespace paddle_lite {
namespace {

// Large enough that the system calls cost little beside the bytes.
constexpr std::size_t kWriteBufferBytes = 4 * kMiB;

// What will be written, known to be writable.
struct SavePlan {
  std::string header;
  std::vector<Tensor> tensors;  // In file order.
  std::size_t data_bytes = 0;
};

Tensor Writable(const std::string& name, const Tensor& tensor) {
  try {
    tensor.data<const void>();  // Throws if it lacks memory.
    return tensor;
  } catch (const Error& error) {
    FailBecause(error, "tensor ", Quote(name), " cannot be read. ", error.what());
  }
}

SavePlan MakePlan(const std::map<std::string, Tensor>& tensors, const io::Metadata& metadata) {
  SavePlan plan;
  io::FileListing header = {{}, metadata};
  // Wider dtypes first, so that every tensor is aligned for a reader that maps the file.
  for (const std::size_t width : {16, 8, 4, 2, 1}) {
    for (const auto& [name, tensor] : tensors) {
      if (SizeOf(tensor.dtype()) != width) continue;
      plan.tensors.push_back(Writable(name, tensor));
      header.tensors.push_back(
          {name, tensor.dtype(), tensor.dims(), plan.data_bytes, tensor.nbytes()});
      plan.data_bytes += tensor.nbytes();
    }
  }
  plan.header = io::RenderHeader(header);
  return plan;
}

// Visits the tensor in row-major order, as views of at most `most_bytes`.
void ForEachPart(const Tensor& tensor, std::size_t most_bytes,
                 FunctionRef<void(const Tensor&)> visit) {
  if (tensor.nbytes() <= most_bytes) return visit(tensor);
  int dim = 0;
  while (tensor.dims()[dim] == 1) ++dim;
  const std::int64_t size = tensor.dims()[dim];
  const std::int64_t step = std::max<std::size_t>(1, most_bytes / (tensor.nbytes() / size));
  for (std::int64_t at = 0; at < size; at += step) {
    ForEachPart(tensor.Slice(at, std::min(size, at + step), dim), most_bytes, visit);
  }
}

// Small tensors, strided ones and those on a device gather in a buffer. The rest go straight to the
// file.
void WriteData(const SavePlan& plan, io::AtomicFile& file, const SaveOptions& options) {
  std::vector<std::byte> buffer(std::min(kWriteBufferBytes, plan.data_bytes));
  std::size_t held = 0;
  std::size_t written = 0;
  const auto write = [&](const std::byte* data, std::size_t bytes) {
    file.Write(data, bytes);
    written += bytes;
    if (options.progress && written < plan.data_bytes) options.progress(written, plan.data_bytes);
  };
  const auto gather = [&](const Tensor& part) {
    if (part.nbytes() > buffer.size() - held) write(buffer.data(), std::exchange(held, 0));
    Wrap(buffer.data() + held, part.dims(), part.dtype(), CPUPlace()).CopyFrom(part);
    held += part.nbytes();
    if (held == buffer.size()) write(buffer.data(), std::exchange(held, 0));
  };
  for (const Tensor& tensor : plan.tensors) {
    if (!tensor.is_contiguous()) {
      ForEachPart(tensor, buffer.size(), gather);
      continue;
    }
    const auto* data = static_cast<const std::byte*>(tensor.data<const void>());
    for (std::size_t left = tensor.nbytes(); left > 0;) {
      const std::size_t bytes = std::min(left, buffer.size() - held);
      if (bytes == buffer.size() && !is_gpu_place(tensor.place())) {
        write(data, bytes);
      } else {
        memory::Copy(CPUPlace(), buffer.data() + held, tensor.place(), data, bytes);
        held += bytes;
        if (held == buffer.size()) write(buffer.data(), std::exchange(held, 0));
      }
      data += bytes;
      left -= bytes;
    }
  }
  write(buffer.data(), held);
  if (options.progress) options.progress(written, plan.data_bytes);
}

}  // namespace

void SaveSafetensors(const std::string& path, const std::map<std::string, Tensor>& tensors,
                     const SaveOptions& options) {
  SavePlan plan;
  try {
    if (io::IsIndexName(path)) {
      Fail(ErrorCode::kInvalidArgument,
           "a *.json file is a shard index, and a save writes one file. Name it *.safetensors.");
    }
    plan = MakePlan(tensors, options.metadata);
  } catch (const Error& error) {
    FailBecause(error, "Cannot save ", Quote(path), ": ", error.what());
  }
  const TensorsInUse in_use(plan.tensors);
  io::AtomicFile file(path);
  file.CheckSize(plan.header.size() + plan.data_bytes);
  file.Write(plan.header.data(), plan.header.size());
  WriteData(plan, file, options);
  file.Commit();
}

}  // namespace paddle_lite
