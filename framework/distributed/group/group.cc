#include "framework/distributed/group/group.h"

#include <atomic>

#include "framework/distributed/group/option_names.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {
namespace {

constinit std::atomic<int> groups_made{0};

}  // namespace

Group::Group(Setup setup) : number_(++groups_made), setup_(std::move(setup)) {}

CollectiveBackend Group::BackendFor(Place place) const {
  // Each of MPI and NCCL serves one side, and leaves the other as it would be.
  return is_gpu_place(place) ? device_.Choose(*this, place) : setup_.host_backend;
}

GroupOptions ResolveOptions(GroupOptions options) {
  if (options.timeout.count() <= 0) {
    Fail(ErrorCode::kInvalidArgument, "A group's timeout must be positive, not ",
         options.timeout.count(), " ms.");
  }
  if (options.backend == CollectiveBackend::kAuto) {
    RefreshFlags();
    const std::string chosen = FlagText(Flag::kCollectiveBackend);
    for (const auto& [backend, name] : kBackendNames) {
      if (name == chosen) options.backend = backend;
    }
  }
  return options;
}

}  // namespace paddle_lite::distributed
