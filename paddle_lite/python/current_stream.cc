#include "paddle_lite/python/current_stream.h"

#include <map>
#include <utility>

#include "memory/pools.h"
#include "paddle_lite/python/pytorch.h"

namespace paddle_lite::python {

namespace nb = nanobind;

Stream CurrentStream(const dlpack::ExchangeApi* api, Place place) {
  void* handle = nullptr;
  if (api != nullptr && api->current_stream(dlpack::kCuda, place.device(), &handle) != 0) {
    throw nb::python_error();
  }
  const Stream stream = Stream::Borrow(place, static_cast<CUstream_st*>(handle));
  static constinit std::map<std::pair<int, void*>, Stream>* kept = nullptr;
  if (kept == nullptr) kept = new std::map<std::pair<int, void*>, Stream>;
  kept->insert_or_assign({place.device(), handle}, stream);
  return stream;
}

std::optional<Stream> TorchCopyStream() {
  // In this order, so that CUDA starts only where it has already. A forked child has no devices.
  if (!LoadedTorch() || memory::GetStats(CUDAPinnedPlace()).cuda_pinned == 0 ||
      CUDADeviceCount() == 0) {
    return std::nullopt;
  }
  const dlpack::ExchangeApi* api = TorchExchangeApi();
  if (api == nullptr) return std::nullopt;
  const nb::object cuda = LoadedTorch().attr("cuda");
  if (!nb::cast<bool>(cuda.attr("is_available")())) return std::nullopt;
  return CurrentStream(api, CUDAPlace(nb::cast<int>(cuda.attr("current_device")())));
}

}  // namespace paddle_lite::python
