#include "platform/cuda/nvtx.h"

#include <nvtx3/nvToolsExt.h>

#include <cstdlib>

#include "platform/base/lazy.h"
#include "platform/os/fork.h"

namespace paddle_lite::nvtx {
namespace {

constinit Lazy<nvtxDomainHandle_t> domain;

nvtxDomainHandle_t Domain() {
  return domain.Get([] { return new nvtxDomainHandle_t(nvtxDomainCreateA("paddle_lite")); });
}

}  // namespace

constinit std::atomic<bool> may_be_profiled{true};

bool Push(const std::string& name) {
  // A profiler attaches by naming its library here before the program starts.
  if (std::getenv("NVTX_INJECTION64_PATH") == nullptr) {
    may_be_profiled = false;
    return false;
  }
  nvtxEventAttributes_t event = {};
  event.version = NVTX_VERSION;
  event.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
  event.messageType = NVTX_MESSAGE_TYPE_ASCII;
  event.message.ascii = name.c_str();
  nvtxDomainRangePushEx(Domain(), &event);
  return true;
}

void Pop() noexcept { nvtxDomainRangePop(Domain()); }

}  // namespace paddle_lite::nvtx
