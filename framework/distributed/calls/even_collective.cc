#include "framework/distributed/calls/even_collective.h"

#include "framework/distributed/calls/multicast_rules.h"
#include "framework/distributed/group/peer_buffers.h"
#include "framework/distributed/group/run_collective.h"

namespace paddle_lite::distributed {
namespace {

using enum Operation;

FlatTensors::Overlap OverlapOf(const Group& group, const CollectiveRequest& request) {
  using enum FlatTensors::Overlap;
  if (request.operation == kReduceScatter) return kNone;
  if (request.operation != kAllGather) return kInPlace;
  if (IsMulticast(request.options.algorithm)) return kOwnPart;
  const Place place = request.input.place();
  const bool in_shared_memory =
      !is_gpu_place(place) && group.BackendFor(place) == CollectiveBackend::kSymmetric;
  return in_shared_memory ? kOwnPart : kNone;
}

}  // namespace

EvenCollective::EvenCollective(Group& group, const CollectiveRequest& request,
                               const CheckedRequest& checked)
    : group_(group),
      stream_(*checked.stream),
      flat_(group, stream_, SideOf(checked.input, checked.input_parts),
            SideOf(checked.output, checked.output_parts), OverlapOf(group, request)),
      announcement_(request.called(), request.input.dims(), request.input.dtype(),
                    flat_.in().place()) {
  const DType dtype = request.input.dtype();
  const Tensor& one_part = request.operation == kReduceScatter ? flat_.output() : flat_.input();
  // A transport sees a complex element as two real ones. The signature has the tensor's dtype.
  collective_.operation = request.operation;
  collective_.out = flat_.out().data;
  collective_.in = flat_.in().data;
  collective_.count = one_part.numel() * PartsIn(dtype);
  collective_.dtype = PartOf(dtype);
  collective_.op = request.op;
  collective_.root = request.root;
  collective_.part_of = request.part_of;
  const bool multicasts = IsMulticast(request.options.algorithm);
  if (request.operation == kAllReduce || multicasts)
    collective_.algorithm = request.options.algorithm;

  CallSignature& signature = announcement_.signature;
  signature.op = collective_.op;
  signature.algorithm = collective_.algorithm;
  signature.root = collective_.root;
  const std::optional<Parts>& parts =
      checked.input_parts ? checked.input_parts : checked.output_parts;
  if (parts) signature.dim = static_cast<std::int16_t>(parts->dim());
  if (collective_.count == 0) return;

  const bool gathers = request.operation == kAllGather;
  if (multicasts) {
    UseRendezvousOf(flat_.out());
    CheckMulticastMemory(request, flat_, collective_.peers);
  } else if (!gathers || flat_.in().storage != TensorAccess::StorageOf(request.output)) {
    // Gathering in place takes another part of the buffer from each rank, so that is staged.
    UseRendezvousOf(flat_.in());
  }
}

void EvenCollective::UseRendezvousOf(const Operand& tensor) {
  collective_.peers =
      FindRendezvous(*tensor.storage, *group_.local()).get();  // The tensor keeps it.
  if (collective_.peers == nullptr) return;
  collective_.offset = tensor.data - tensor.storage->data();
  announcement_.signature.buffer_id = collective_.peers->id;
  announcement_.signature.buffer_offset = static_cast<std::int64_t>(collective_.offset);
}

void EvenCollective::Run() {
  if (collective_.count == 0) return Agree(group_, announcement_);
  if (IsMulticast(collective_.algorithm) && collective_.peers->multicast == nullptr) {
    Agree(group_, announcement_);
    RunFailingOnAllOrNone(group_, [&] { collective_.peers->ConnectMulticast(); });
  }
  if (flat_.on_host()) {
    RunOnHost(group_, collective_, announcement_);
  } else {
    flat_.RunOnDevice(announcement_, [&](DeviceTransport& transport) {
      return transport.Run(collective_, stream_);
    });
  }
  flat_.Finish();
}

}  // namespace paddle_lite::distributed
