#include "framework/interop/exchange/dlpack_convert.h"

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "framework/tensor/factories.h"
#include "framework/tensor/internal.h"
#include "platform/internal.h"

namespace paddle_lite::dlpack {
namespace {

DataType DataTypeOf(DType dtype) {
  if (dtype == DType::kFloat4E2M1x2) return {FactsOf(dtype).dlpack_code, /*bits=*/4, /*lanes=*/2};
  return {FactsOf(dtype).dlpack_code, static_cast<std::uint8_t>(8 * SizeOf(dtype))};
}

// By DLDataTypeCode. The names of the first kinds end in their number of bits.
constexpr std::array<std::string_view, 18> kKindNames = {"int",
                                                         "uint",
                                                         "float",
                                                         "handle",
                                                         "bfloat",
                                                         "complex",
                                                         "bool",
                                                         "float8_e3m4",
                                                         "float8_e4m3",
                                                         "float8_e4m3b11fnuz",
                                                         "float8_e4m3fn",
                                                         "float8_e4m3fnuz",
                                                         "float8_e5m2",
                                                         "float8_e5m2fnuz",
                                                         "float8_e8m0fnu",
                                                         "float6_e2m3fn",
                                                         "float6_e3m2fn",
                                                         "float4_e2m1fn"};
constexpr std::uint8_t kKindsOfAnyWidth = 7;

std::string NameOf(DataType type) {
  if (type.code >= kKindNames.size()) {
    return StrCat("of DLPack's type code ", +type.code, " with ", +type.bits, " bits");
  }
  return StrCat(kKindNames[type.code], type.code < kKindsOfAnyWidth ? StrCat(+type.bits) : "");
}

DType ToDType(DataType type) {
  const auto* found = std::ranges::find(kAllDTypes, type, DataTypeOf);
  if (found == kAllDTypes.end()) {
    Fail(ErrorCode::kUnimplemented, "paddle_lite has no dtype ", NameOf(type),
         type.lanes == 1 ? "" : StrCat(" with ", type.lanes, " lanes"),
         ". Cast the tensor, or view its bytes as uint8.");
  }
  return *found;
}

// The host will touch pinned memory, and should then wait for no later work of the stream.
Ticket TicketFor(Timeline& consumer, const Storage& storage) noexcept {
  try {
    if (is_cuda_pinned_place(storage.place())) return consumer.Mark();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): an unmarked ticket is as safe.
  }
  return consumer.Now();
}

template <typename Void>
void DeclareUse(const Tensor& tensor, const Stream* stream) {
  if (stream != nullptr) {
    tensor.data<Void>(*stream);
  } else {
    tensor.data<Void>();
  }
}

template <typename Managed>
struct Exported {
  Managed managed;
  ExportState state;
  std::shared_ptr<Timeline> consumer;
  ByteAccess access;

  static void Delete(Managed* managed) noexcept {
    const std::unique_ptr<Exported> self(static_cast<Exported*>(managed->context));
    if (self->consumer == nullptr || cuda::LostToFork()) return;
    // Our own work may have ended the use declared at the export, and the consumer gone on after.
    Storage& storage = *TensorAccess::StorageOf(self->state.tensor);
    try {
      storage.uses().Record({self->consumer, TicketFor(*self->consumer, storage)}, self->access);
    } catch (const std::exception& error) {
      Log(LogLevel::kError, error.what());
    }
  }
};

}  // namespace

Device DeviceOf(Place place) {
  return {is_gpu_place(place) ? kCuda : is_cpu_place(place) ? kCpu : kCudaHost, place.device()};
}

Place PlaceOf(Device device) {
  if (device.type == kCpu) return CPUPlace();
  if (device.type == kCuda) return CUDAPlace(device.index);
  if (device.type == kCudaHost) return CUDAPinnedPlace();
  Fail(ErrorCode::kUnimplemented, "paddle_lite has no place for DLPack's device type ", device.type,
       ". It takes CPU (1), CUDA (2) and CUDA host (3) memory.");
}

void OrderForConsumer(const Tensor& tensor, const Stream* stream) {
  if (TensorAccess::StorageOf(tensor)->read_only() == ReadOnly::kNo) {
    DeclareUse<void>(tensor, stream);
  } else {
    DeclareUse<const void>(tensor, stream);
  }
}

template <typename Managed>
Managed* Export(const Tensor& tensor, const Stream* consumer) {
  const bool read_only = Operand::Read(tensor).storage->read_only() != ReadOnly::kNo;
  const Operand operand = read_only ? Operand::Read(tensor) : Operand::WriteByApplication(tensor);
  Managed managed = {.deleter = Exported<Managed>::Delete};
  if constexpr (std::is_same_v<Managed, Versioned>) {
    managed.flags = read_only ? kReadOnlyFlag : 0;
  } else if (read_only) {
    Fail(ErrorCode::kPreconditionNotMet,
         "The tensor is read-only, which DLPack cannot say before version 1.0. Export a copy.");
  }
  auto* exported =
      new Exported<Managed>{managed,
                            {TensorAccess::WithMoveBlocker(tensor, MoveBlocker::kExport)},
                            consumer != nullptr ? TimelineOf(*consumer) : nullptr,
                            operand.access()};
  exported->managed.context = exported;
  // Some consumers ignore byte_offset.
  exported->managed.view = {.data = tensor.numel() == 0 ? nullptr : operand.data,
                            .device = DeviceOf(tensor.place()),
                            .rank = tensor.rank(),
                            .dtype = DataTypeOf(tensor.dtype()),
                            .dims = exported->state.tensor.dims().begin(),
                            .strides = exported->state.tensor.strides().begin()};
  return &exported->managed;
}

template <typename Managed>
ExportState* StateOf(Managed* managed) {
  if (managed->deleter != Exported<Managed>::Delete) return nullptr;
  return &static_cast<Exported<Managed>*>(managed->context)->state;
}

template <typename Managed>
Tensor Import(Managed* managed, void (*release)(Managed*)) {
  if (managed == nullptr) Fail(ErrorCode::kInvalidArgument, "The DLPack tensor is null.");
  bool read_only = false;
  if constexpr (std::is_same_v<Managed, Versioned>) {
    if (managed->version.major != kVersion.major) {
      Fail(ErrorCode::kUnimplemented, "The tensor is in DLPack ", managed->version.major, ".",
           managed->version.minor, ", and paddle_lite reads version 1.");
    }
    read_only = (managed->flags & kReadOnlyFlag) != 0;
  }
  const View& view = managed->view;
  if (view.rank < 0 || view.rank > Shape::kMaxRank || (view.rank > 0 && view.dims == nullptr)) {
    Fail(ErrorCode::kInvalidArgument, "The DLPack tensor has ", view.rank, " dimensions",
         view.dims == nullptr ? " and no shape" : "", ". A tensor has from 0 to ", Shape::kMaxRank,
         ".");
  }
  const auto rank = static_cast<std::size_t>(view.rank);
  WrapOptions options = {.read_only = read_only};
  if (view.strides != nullptr) options.strides = Shape(std::span(view.strides, rank));
  if (managed->deleter != nullptr) {
    options.deleter = [managed, release](void*) { release(managed); };
  }
  auto* data = static_cast<std::byte*>(view.data);
  return Wrap(data == nullptr ? nullptr : data + view.byte_offset,
              Shape(std::span(view.dims, rank)), ToDType(view.dtype), PlaceOf(view.device),
              std::move(options));
}

template Legacy* Export(const Tensor&, const Stream*);
template Versioned* Export(const Tensor&, const Stream*);
template ExportState* StateOf(Legacy*);
template ExportState* StateOf(Versioned*);
template Tensor Import(Legacy*, void (*)(Legacy*));
template Tensor Import(Versioned*, void (*)(Versioned*));

}  // namespace paddle_lite::dlpack
