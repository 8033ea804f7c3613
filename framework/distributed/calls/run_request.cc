#include "framework/distributed/calls/run_request.h"

#include "framework/distributed/calls/even_collective.h"
#include "framework/distributed/calls/uneven_collective.h"
#include "framework/distributed/group/run_collective.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {

void RunRequest(Group& group, const CollectiveRequest& request) {
  const nvtx::Range range(NameOf(request.called()));
  const auto run = [&] {
    const CheckedRequest checked =
        PrepareOrRefuse(group, [&] { return CheckedRequest(group, request); });
    if (UnevenCollective::Serves(request, checked)) {
      PrepareOrRefuse(group, [&] { return UnevenCollective(group, request, checked); }).Run();
    } else {
      PrepareOrRefuse(group, [&] { return EvenCollective(group, request, checked); }).Run();
    }
  };
  RunCollective(
      group, request.called(), {TensorsInUse(request.output), TensorsInUse(request.input)}, [] {},
      run);
}

}  // namespace paddle_lite::distributed
