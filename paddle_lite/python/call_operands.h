// One call into the library, on tensors that other frameworks may be using too.
//
// Note [Hand-over]: a framework does not tell us when it uses a device tensor. So before each call
// we take its current stream to be writing the tensor, and afterwards make that stream wait for
// our work. By default the call runs on that very stream, and neither step needs an event.
#pragma once

#include <optional>
#include <vector>

#include "framework/interop/internal.h"
#include "paddle_lite/python/arguments.h"
#include "paddle_lite/python/gil.h"
#include "platform/internal.h"

namespace paddle_lite::python {

// It needs the GIL, but for stream().
class CallOperands {
 public:
  // `stream` is the one that the caller named.
  explicit CallOperands(const OptionalStream& stream = {}) : named_(stream) {}

  enum class Use : std::uint8_t { kRead, kWrite };

  // An operand. Another framework's tensor is viewed for this call only. Run tells autograd of
  // those that it writes.
  Tensor Take(const Tensor& tensor, Use use = Use::kRead);
  Tensor Take(TensorArg tensor, Use use = Use::kRead);
  std::vector<Tensor> Take(TensorsArg tensors, Use use = Use::kRead);

  // The named stream, else the current one of an operand on `place`, else none.
  OptionalStream stream(Place place) const;

  // The first half of the hand-over, which Run includes.
  void FollowOwners() const;
  // Runs `work` without the GIL, in order with the operands' other users.
  void Run(FunctionRef<void()> work);

  template <typename Work>
  Tensor Result(const Work& work) {
    Tensor result;
    Run([&] { result = work(); });
    return result;
  }

 private:
  enum class Kind : std::uint8_t {
    kOurs,     // Exported, or from from_dlpack.
    kForeign,  // Its framework names its current stream.
    kOpaque,   // Its framework does not, so the host waits for our work.
  };
  struct Shared {
    Tensor tensor;
    Kind kind;
    const dlpack::ExchangeApi* api;
    Stream current;
  };

  void Share(const Tensor& tensor, Kind kind, const dlpack::ExchangeApi* api);
  void HandBack() const;
  void RunInOrder(FunctionRef<void()> work) const;

  OptionalStream named_;
  std::vector<Shared> shared_;
  std::vector<ByteRange> written_;
  std::vector<nb::object> written_versions_;
};

// A lasting view of any DLPack producer.
Tensor FromObject(TensorArg object);

}  // namespace paddle_lite::python
