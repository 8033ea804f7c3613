#include "framework/distributed/calls/messages.h"

#include <optional>

#include "framework/distributed/calls/flat_tensors.h"
#include "framework/distributed/calls/run_request.h"
#include "framework/distributed/group/backends.h"
#include "framework/distributed/group/run_collective.h"
#include "platform/internal.h"

namespace paddle_lite {
namespace distributed {
namespace {

// What each of the two ranks tells the other first.
struct Header {
  Announcement announcement;
  Refusal refusal;
};

// One rank's side of a message. See Note [Messages].
class MessageCall {
 public:
  // Throws if there is no such message, in which case no other rank can be told.
  MessageCall(Group& group, Operation operation, int other, int tag)
      : group_(group), operation_(operation), other_(other), tag_(tag) {
    group.health().CheckOpen();
    const std::string_view name = NameOf(operation);
    const bool from_any = !sends() && other == ProcessGroup::kAnyRank;
    if (!from_any && (other < 0 || other >= group.size())) {
      Fail(ErrorCode::kOutOfRange, name, " names rank ", other, ", but the ranks are 0 to ",
           group.size() - 1, ".");
    }
    if (other == group.rank() || group.size() == 1) {
      Fail(ErrorCode::kInvalidArgument, name, " needs another rank than this one, ", group.rank(),
           ". Copy the tensor instead.");
    }
    if (tag < 0 || tag > ProcessGroup::kLargestTag) {
      Fail(ErrorCode::kOutOfRange, name, "'s tag is ", tag, ", but tags are 0 to ",
           ProcessGroup::kLargestTag, ".");
    }
    group.channel().CheckReaches(other);
    what_ = StrCat(from_any ? "or any other " : "", "in ", name,
                   tag == 0 ? "" : StrCat(" with tag ", tag));
  }

  // Returns the other rank.
  int Run(const Tensor& tensor, const MessageOptions& options) {
    const nvtx::Range range(NameOf(operation_));
    const TensorsInUse in_use(tensor);
    const Stream* stream = nullptr;
    std::optional<FlatTensors> flat;
    try {
      stream = &KernelStream(tensor.place(), options.stream);
      if (options.timeout && options.timeout->count() <= 0) {
        Fail(ErrorCode::kInvalidArgument, "A timeout must be positive, not ",
             options.timeout->count(), " ms.");
      }
      timeout_ = options.timeout;
      group_.BackendFor(tensor.place());  // Throws if there is none.
      if (!sends()) CheckWritable(tensor, "The tensor to receive");
      const FlatTensors::Side used = {&tensor};
      const FlatTensors::Side unused;
      flat.emplace(group_, *stream, sends() ? used : unused, sends() ? unused : used,
                   FlatTensors::Overlap::kInPlace);
    } catch (const std::exception& error) {
      Refuse(error);
      throw;
    }

    const Announcement mine(operation_, tensor.dims(), tensor.dtype(), flat->in().place());
    Header theirs;
    CloseIfThrows([&] { theirs = Meet({mine, {}}); });
    CheckMatch(mine, theirs);
    if (tensor.numel() == 0) return other_;
    if (flat->on_host()) {
      CloseIfThrows([&] { Move(flat->in().data, tensor.nbytes(), kData); });
    } else {
      MoveOnDevice(flat->input().Reshape({-1}), *stream);
    }
    flat->Finish();
    return other_;
  }

  void Refuse(const std::exception& why) {
    Header mine = {{}, Refusal(why)};
    mine.announcement.signature.refused = true;
    try {
      CloseIfThrows([&] { Meet(mine); });
    } catch (const Error&) {
      // The next call reports that.
    }
  }

 private:
  enum Step : std::uint8_t { kAnnouncement, kAnswer, kData, kSteps };

  bool sends() const { return operation_ == Operation::kSend; }
  int from() const { return sends() ? group_.rank() : other_; }
  int to() const { return sends() ? other_ : group_.rank(); }
  int TagOf(Step step) const { return MessageChannel::kFirstApplicationTag + tag_ * kSteps + step; }

  // The two ranks are out of step after any failure between their announcements and the end.
  void CloseIfThrows(FunctionRef<void()> step) const {
    try {
      step();
    } catch (const std::exception& error) {
      CloseAfter(group_, operation_, error);
      NoteIfClosed(*group_.local());
      throw;
    }
  }

  // From the sender to the receiver.
  void Move(void* data, std::size_t bytes, Step step) const {
    if (sends()) {
      group_.channel().Send(data, bytes, other_, TagOf(step), {what_});
    } else {
      group_.channel().Recv(data, bytes, other_, TagOf(step), {what_});
    }
  }

  // Returns the other rank's.
  Header Meet(const Header& mine) {
    MessageChannel& channel = group_.channel();
    Header theirs;
    if (sends()) {
      turn_.emplace(group_.messages(), from(), to(), tag_);
      channel.Send(&mine, sizeof(mine), other_, TagOf(kAnnouncement), {what_, timeout_});
      channel.Recv(&theirs, sizeof(theirs), other_, TagOf(kAnswer), {what_});
    } else {
      other_ =
          channel.Recv(&theirs, sizeof(theirs), other_, TagOf(kAnnouncement), {what_, timeout_});
      turn_.emplace(group_.messages(), from(), to(), tag_);
      channel.Send(&mine, sizeof(mine), other_, TagOf(kAnswer), {what_});
    }
    return theirs;
  }

  void CheckMatch(const Announcement& mine, const Header& theirs) const {
    CallSignature other = theirs.announcement.signature;
    if (other.refused) {
      Fail(theirs.refusal.code, "Rank ", group_.NameOf(other_),
           " refused the call: ", theirs.refusal.message.data());
    }
    other.operation = operation_;
    if (other == mine.signature) return;
    const std::string message =
        DescribeDisagreement(group_.NameOf(from()), sends() ? mine : theirs.announcement,
                             group_.NameOf(to()), sends() ? theirs.announcement : mine);
    group_.health().Close(ErrorCode::kInvalidArgument, message);
    Fail(ErrorCode::kInvalidArgument, message);
  }

  void MoveOnDevice(const Tensor& tensor, const Stream& stream) const {
    std::optional<MessageState::Turn> turn;
    std::shared_ptr<Group>& pair = group_.messages().device_pair(from(), to());
    CloseIfThrows([&] {
      // The sender's turns decide the order, so both ranks make the broadcasts in the same one.
      std::byte my_turn{};
      if (!sends()) Move(&my_turn, 1, kData);
      turn.emplace(group_.messages(), from(), to(), MessageState::kDevicePairTag);
      if (sends()) Move(&my_turn, 1, kData);
      if (pair == nullptr) pair = MakePairGroup(group_, from(), to());
    });
    try {
      RunRequest(*pair, {Operation::kBroadcast,
                         tensor,
                         tensor,
                         ReduceOp::kSum,
                         0,
                         {.stream = stream},
                         Operation::kSend});
    } catch (const std::exception& error) {
      if (pair->health().IsClosed()) CloseAfter(group_, operation_, error);
      throw;
    }
  }

  Group& group_;
  const Operation operation_;
  int other_;
  const int tag_;
  std::string what_;
  std::optional<std::chrono::milliseconds> timeout_;
  std::optional<MessageState::Turn> turn_;
};

}  // namespace

void RefuseMessage(const ProcessGroup& group, Operation operation, int other, int tag,
                   const std::exception& why) {
  try {
    MessageCall(GroupAccess::Of(group), operation, other, tag).Refuse(why);
  } catch (const Error&) {
    // No rank is waiting for such a message.
  }
}

}  // namespace distributed

void ProcessGroup::Send(const Tensor& tensor, int to, const MessageOptions& options) const {
  distributed::MessageCall(*group_, distributed::Operation::kSend, to, options.tag)
      .Run(tensor, options);
}

int ProcessGroup::Recv(const Tensor& tensor, int from, const MessageOptions& options) const {
  return distributed::MessageCall(*group_, distributed::Operation::kRecv, from, options.tag)
      .Run(tensor, options);
}

}  // namespace paddle_lite
