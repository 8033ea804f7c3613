#include "paddle_lite/python/torch_consumers.h"

#include "framework/interop/internal.h"
#include "paddle_lite/python/autograd.h"
#include "paddle_lite/python/capsules.h"
#include "paddle_lite/python/gil.h"
#include "paddle_lite/python/pytorch.h"

namespace paddle_lite::python {
namespace {

// It has the consumer's version but not its memory, or the export could never end.
nb::object VersionOf(nb::handle consumer) {
  // A function transform would wrap the results, and refuse the assignment.
  const nb::object outside_transforms = LoadedTorch().attr("_C").attr("_DisableFuncTorch")();
  outside_transforms.attr("__enter__")();
  const auto leave = [&] {
    outside_transforms.attr("__exit__")(nb::none(), nb::none(), nb::none());
  };
  nb::object version;
  try {
    version = consumer.attr("detach")();
    version.attr("data") = consumer.attr("new_empty")(0);
  } catch (const nb::python_error&) {
    leave();
    throw;
  }
  leave();
  return version;
}

// PyTorch ignores DLPack's read-only flag. When the result is dropped, a version that has moved
// tells the tensor's owner.
std::shared_ptr<void> ReportConsumersWrites(Tensor& exported, nb::handle version) {
  return {&exported, [&exported, shared = Share(version)](void*) {
            ReleaseWithGil([&] {
              const nb::error_scope pending;
              const nb::object count = nb::getattr(shared.get(), "_version", nb::none());
              if (!count.equal(nb::int_(0))) interop::NoteWrittenAnyway(exported);
            });
          }};
}

void WatchConsumer(dlpack::ExportState& exported, nb::handle consumer) {
  if (nb::bool_(consumer.attr("is_inference")())) return;  // It has no version.
  const nb::object version = VersionOf(consumer);
  exported.attachment = interop::HasOriginalElsewhere(exported.tensor)
                            ? ReportConsumersWrites(exported.tensor, version)
                            : WatchWrites(interop::BytesReachedBy(exported.tensor), version);
}

}  // namespace

// DLPack never shows a producer the consumer's tensor. All of PyTorch's imports end in one
// function, so we wrap that, once. Other producers' capsules pass through untouched.
void WatchTorchImports() {
  constexpr const char* kImporter = "_from_dlpack";
  static constinit bool wrapped = false;
  if (wrapped || !LoadedTorch()) return;
  const nb::object native = nb::getattr(LoadedTorch(), "_C", nb::none());
  const nb::object original = nb::getattr(native, kImporter, nb::none());
  // PyTorch may be in the middle of its import.
  if (original.is_none() || !nb::hasattr(LoadedTorch(), "from_dlpack")) return;
  wrapped = true;
  const nb::object wrapper =
      nb::cpp_function([original](const nb::args& args, const nb::kwargs& keywords) {
        dlpack::ExportState* const exported = args.empty() ? nullptr : ExportIn(args[0]);
        nb::object consumer = original(*args, **keywords);
        if (exported != nullptr) WatchConsumer(*exported, consumer);
        return consumer;
      });
  native.attr(kImporter) = wrapper;
  // An older PyTorch calls it by a second name.
  const nb::object module = LoadedTorch().attr("utils").attr("dlpack");
  if (nb::hasattr(module, kImporter)) module.attr(kImporter) = wrapper;
}

}  // namespace paddle_lite::python
