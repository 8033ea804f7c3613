#include <gflags/gflags.h>

#include <cstdio>
#include <nlohmann/json.hpp>

#include "framework/io/safetensors.h"
#include "framework/tensor/factories.h"
#include "platform/internal.h"
#include "tools/commands/command.h"
#include "tools/commands/load/gpt2_shapes.h"

DEFINE_string(out, "", "The safetensors file to write");
DEFINE_uint64(seed, 1, "The same seed gives the same file");

namespace paddle_lite::tools {
namespace {

// Uniform within 1/32 of zero, from Knuth's 64-bit linear congruential generator.
void FillRandomly(const Tensor& tensor, std::uint64_t& state) {
  for (float& value : std::span(tensor.data<float>(), tensor.numel())) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    value = static_cast<float>(static_cast<std::int32_t>(state >> 32)) * 0x1p-36F;
  }
}

void Run() {
  const std::string& path = Required("out", FLAGS_out);
  std::map<std::string, Tensor> tensors;
  std::size_t bytes = 0;
  {
    Progress progress("Writing");
    std::uint64_t state = FLAGS_seed;
    for (const auto& [name, dims] : Gpt2Shapes()) {
      const Tensor& tensor = tensors[name] = Empty(dims, DType::kFloat32, CPUPlace());
      FillRandomly(tensor, state);
      bytes += tensor.nbytes();
    }
    SaveSafetensors(path, tensors, {{{"format", "pt"}}, [&](std::size_t done, std::size_t total) {
                                      progress.Update(static_cast<double>(done) / total);
                                    }});
  }
  if (WantsJson()) return PrintJson({{"out", path}, {"tensors", tensors.size()}, {"bytes", bytes}});
  std::printf("Wrote %zu random tensors in GPT-2's shapes, %s, to %s\n", tensors.size(),
              FormatBytes(bytes).c_str(), Escape(path).c_str());
}

}  // namespace
}  // namespace paddle_lite::tools

int main(int argc, char** argv) {
  return paddle_lite::tools::RunCommand(
      argc, argv,
      {"pl_make_checkpoint --out=FILE [--seed=N]",
       "Writes a checkpoint of random float32 values in the shapes of GPT-2 (124M).",
       "pl_make_checkpoint --out=gpt2.safetensors", __FILE__},
      [] { paddle_lite::tools::Run(); });
}
