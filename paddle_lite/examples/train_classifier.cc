// Trains a two-layer network on a CSV file, on any number of ranks. Each rank has all the bfloat16
// parameters and a share of each batch. A layer's float32 optimizer state belongs to one rank,
// which keeps it in pinned memory between updates. From three ranks on, some own nothing.
#include <paddle_lite/paddle_lite.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdio>
#include <filesystem>
#include <map>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "command_line.h"
#include "dataset.h"
#include "operators.h"

DEFINE_string(data, "", "A CSV file: numeric features, and the label in the last column");
DEFINE_string(place, "cpu", "cpu or cuda:N; further ranks take the next devices in turn");
DEFINE_uint32(steps, 300, "The step to stop after");
DEFINE_uint32(log_every, 50, "How often to print the loss; 0 is never");
DEFINE_bool(offload, true, "Keep the optimizer's state in pinned memory between updates");
DEFINE_string(save, "", "A checkpoint to write at the end");
DEFINE_string(resume, "", "A checkpoint to start from, saved by any number of ranks");

namespace example {
namespace {

using pl::DType;
using pl::Tensor;

constexpr int kHidden = 64, kBatch = 64;
constexpr float kRate = 0.05F, kMomentum = 0.9F, kMaxNorm = 1;

struct Parameter {
  int owner;        // The rank that updates it.
  Tensor value;     // bfloat16, the same on every rank.
  Tensor gradient;  // float32, in symmetric memory.
  Tensor master;    // With `velocity`, the optimizer's state: float32, and on the owner alone.
  Tensor velocity;
};

using Network = std::map<std::string, Parameter>;
using Checkpoint = std::map<std::string, Tensor>;  // On the CPU.

// A new run starts from a checkpoint too: random weights, and zeros for the rest.
Checkpoint NewCheckpoint(const Dataset& data) {
  const std::map<std::string, pl::Shape> shapes = {{"hidden.weight", {data.features, kHidden}},
                                                   {"hidden.bias", {1, kHidden}},
                                                   {"output.weight", {kHidden, data.classes}},
                                                   {"output.bias", {1, data.classes}}};
  std::mt19937 random;
  Checkpoint state = {{"step", pl::Zeros({}, DType::kInt64, pl::CPUPlace())}};
  for (const auto& [name, dims] : shapes) {
    state[name] = pl::Zeros(dims, DType::kFloat32, pl::CPUPlace());
    state[name + ".velocity"] = state[name].Clone();
    if (name.ends_with("bias")) continue;
    for (float& weight : std::span(state[name].data<float>(), state[name].numel())) {
      weight = (random() * 0x1p-31 - 1) * std::sqrt(3.0 / dims[0]);
    }
  }
  return state;
}

// The weights mean nothing with other scales or class numbers, so a checkpoint names its data.
std::string Fingerprint(const Dataset& data) {
  std::uint64_t hash = data.classes;
  for (const Row& row : data.train) {
    for (const float value : row.features) hash = hash * 31 + std::bit_cast<std::uint32_t>(value);
    hash = hash * 31 + row.label;
  }
  return std::to_string(hash);
}

void Resume(const Checkpoint& state, const Dataset& data) {
  const pl::SafetensorsReader reader(FLAGS_resume);
  const auto saved = reader.metadata().find("data");
  if (saved == reader.metadata().end() || saved->second != Fingerprint(data)) {
    throw std::runtime_error(FLAGS_resume + " was not saved from training on " + FLAGS_data + ".");
  }
  for (const auto& [name, tensor] : state) tensor.CopyFrom(reader.Read(name, pl::CPUPlace()));
}

// Better to hear of these before the training than after it.
void CheckSavePath() {
  const std::filesystem::path path = std::filesystem::absolute(FLAGS_save);
  if (!is_directory(path.parent_path())) {
    throw std::runtime_error("There is no folder " + path.parent_path().string() + " to save in.");
  }
  if (is_directory(path)) throw std::runtime_error("--save names a folder; name a file in it.");
  if (exists(path) && equivalent(path, FLAGS_data))
    throw std::runtime_error("--save would overwrite the data.");
}

void Save(const Checkpoint& state, const Network& network, const Dataset& data,
          const pl::ProcessGroup& world) {
  for (const auto& [name, parameter] : network) {
    const Tensor &master = state.at(name), &velocity = state.at(name + ".velocity");
    if (parameter.owner == world.rank()) {  // Offloaded or not, it is read where it is.
      master.CopyFrom(parameter.master);
      velocity.CopyFrom(parameter.velocity);
    }
    world.Broadcast(master, parameter.owner);
    world.Broadcast(velocity, parameter.owner);
  }
  if (world.rank() > 0) return;
  pl::SaveSafetensors(FLAGS_save, state, {.metadata = {{"data", Fingerprint(data)}}});
}

// Lets collectives work in the ranks' buffers directly. Devices with no peer access go without.
void ShareIfPossible(const Tensor& symmetric, const pl::ProcessGroup& world) {
  try {
    pl::Rendezvous(symmetric, world);
  } catch (const pl::Error& error) {
    if (error.code() != pl::ErrorCode::kUnavailable) throw;
  }
}

Network MakeNetwork(const Checkpoint& state, pl::Place place, const pl::ProcessGroup& world) {
  Network network;
  for (const std::string name : {"hidden.weight", "hidden.bias", "output.weight", "output.bias"}) {
    const Tensor& weights = state.at(name);
    Parameter& parameter = network[name];
    parameter.owner = name.starts_with("hidden") ? 0 : 1 % world.size();
    parameter.value = weights.To(place, DType::kBFloat16);
    parameter.gradient = pl::SymmetricEmpty(weights.dims(), DType::kFloat32, place, world);
    ShareIfPossible(parameter.gradient, world);
    if (parameter.owner != world.rank()) continue;
    parameter.master = weights.To(place).Clone();  // On the CPU, To would only alias.
    parameter.velocity = state.at(name + ".velocity").To(place).Clone();
  }
  return network;
}

struct Batch {
  Tensor x, targets;
};

Batch Upload(const std::vector<Row>& rows, const Dataset& data, const pl::Stream& stream) {
  const Tensor x = pl::PinEmpty({std::ssize(rows), data.features}, DType::kBFloat16);
  const Tensor targets =
      pl::Zeros({std::ssize(rows), data.classes}, DType::kFloat32, pl::CUDAPinnedPlace());
  for (std::size_t i = 0; i < rows.size(); ++i) {
    std::ranges::transform(rows[i].features, x.data<pl::BFloat16>() + i * data.features,
                           [](float value) { return pl::BFloat16(value); });
    targets.data<float>()[i * data.classes + rows[i].label] = 1;
  }
  return {x.ToAsync(stream.place(), stream), targets.ToAsync(stream.place(), stream)};
}

// The batch depends on the step alone, so resuming or adding ranks does not change it.
std::vector<Row> ShareOfBatch(const Dataset& data, std::int64_t step, int rank, int ranks) {
  std::mt19937 random(step);
  std::vector<Row> rows;
  for (int i = 0; i < kBatch; ++i) {
    const Row& row = data.train[random() % data.train.size()];
    if (i % ranks == rank) rows.push_back(row);
  }
  return rows;
}

Tensor Forward(const Network& network, const std::string& layer, const Tensor& x) {
  Tensor y = pl::Matmul(x, network.at(layer + ".weight").value);
  AddBias(y, network.at(layer + ".bias").value, layer == "hidden" ? 0 : -INFINITY);
  return y;
}

// Writes this rank's part of every gradient, and returns the losses of its rows.
Tensor Backpropagate(const Network& network, const Batch& batch, const pl::Stream& stream) {
  const Tensor ones = pl::Full({1, batch.x.dims()[0]}, 1, DType::kBFloat16, stream.place());
  const auto backward = [&](const std::string& layer, const Tensor& x, const Tensor& dy) {
    network.at(layer + ".weight").gradient.CopyFromAsync(pl::Matmul(x.Transpose(0, 1), dy), stream);
    network.at(layer + ".bias").gradient.CopyFromAsync(pl::Matmul(ones, dy), stream);
  };
  const Tensor hidden = Forward(network, "hidden", batch.x);
  const Tensor output = Forward(network, "output", hidden);
  Tensor losses = SoftmaxCrossEntropy(output, batch.targets, 1.0F / kBatch);
  backward("output", hidden, output);  // It holds its own gradient by now.
  const Tensor d_hidden = pl::Matmul(output, network.at("output.weight").value.Transpose(0, 1));
  ReluBackward(d_hidden, hidden);
  backward("hidden", batch.x, d_hidden);
  return losses;
}

// Sums each gradient on its owner, which clips it, updates the parameter and sends that to all.
// Returns the norm of the whole gradient.
Tensor Update(const Network& network, const pl::ProcessGroup& world, const pl::Stream& stream) {
  std::vector<Tensor> owned;
  for (const auto& [name, parameter] : network) {
    world.Reduce(parameter.gradient, parameter.owner);
    if (parameter.owner == world.rank()) owned.push_back(parameter.gradient);
  }
  // A rank that owns no gradients makes the call too, and learns the same norm.
  Tensor norm = pl::ClipByGlobalNorm(owned, kMaxNorm, stream.place(), {.groups = {world}});
  for (const auto& [name, parameter] : network) {
    if (parameter.owner == world.rank()) {
      MomentumStep(parameter.master, parameter.velocity, parameter.gradient, kMomentum, kRate);
      parameter.value.CopyFromAsync(parameter.master, stream);
    }
    world.Broadcast(parameter.value, parameter.owner);
  }
  return norm;
}

void Evaluate(const Network& network, const Dataset& data, const pl::Stream& stream) {
  const Tensor hidden = Forward(network, "hidden", Upload(data.held_out, data, stream).x);
  const std::vector<float> scores = pl::ToVector<float>(Forward(network, "output", hidden));
  int right = 0;
  for (std::size_t i = 0; i < data.held_out.size(); ++i) {
    const float* const row = &scores[i * data.classes];
    right += std::max_element(row, row + data.classes) - row == data.held_out[i].label;
  }
  std::printf("Held-out accuracy %.2f%% (%d of %zu rows)\n", 100.0 * right / data.held_out.size(),
              right, data.held_out.size());
}

void Run() {
  if (FLAGS_data.empty()) throw std::runtime_error("--data is required; see --help.");
  pl::Place place = ParseComputePlace(FLAGS_place);
  const Dataset data = ReadDataset(FLAGS_data);
  if (data.classes > kMaxClasses) {
    throw std::runtime_error(FLAGS_data + " has " + std::to_string(data.classes) +
                             " classes, and the most is " + std::to_string(kMaxClasses) + ".");
  }
  if (!FLAGS_save.empty()) CheckSavePath();
  const Checkpoint state = NewCheckpoint(data);
  if (!FLAGS_resume.empty()) Resume(state, data);
  auto step = state.at("step").item<std::int64_t>();
  if (step > FLAGS_steps) {
    throw std::runtime_error(FLAGS_resume + " is at step " + std::to_string(step) +
                             " already; give a higher --steps.");
  }

  const pl::ProcessGroup world = pl::ProcessGroup::FromEnvironment();
  if (world.size() > kBatch) throw std::runtime_error("A batch has too few rows for these ranks.");
  if (pl::is_gpu_place(place)) {
    place = pl::CUDAPlace((place.device() + world.local_rank()) % pl::CUDADeviceCount());
  }
  const pl::Stream& stream = pl::DeviceContextPool::Instance().Get(place).stream();
  const pl::Stream copies(place);
  const Network network = MakeNetwork(state, place, world);
  std::vector<Tensor> owned;
  for (const auto& [name, parameter] : network) {
    if (parameter.owner != world.rank()) continue;
    owned.insert(owned.end(), {parameter.master, parameter.velocity});
  }
  pl::Offloader offloader;
  offloader.Add("optimizer", owned);
  if (FLAGS_offload) offloader.Offload({"optimizer"}, pl::CUDAPinnedPlace());
  if (world.rank() == 0) {
    std::printf("Training on %zu rows of %d features in %d classes\n", data.train.size(),
                data.features, data.classes);
  }

  // Tensors order the two streams by themselves, and the host waits for a device only to print.
  while (step < FLAGS_steps) {
    const std::vector<Row> rows = ShareOfBatch(data, ++step, world.rank(), world.size());
    const Tensor losses = Backpropagate(network, Upload(rows, data, stream), stream);
    if (FLAGS_offload) offloader.ReloadAsync({"optimizer"}, copies);
    const Tensor norm = Update(network, world, stream);
    if (FLAGS_offload) offloader.OffloadAsync({"optimizer"}, pl::CUDAPinnedPlace(), copies);

    if (FLAGS_log_every == 0 || step % FLAGS_log_every != 0) continue;
    const Tensor sum = pl::GlobalNorm({losses}, place, {.p = 1, .groups = {world}});
    if (world.rank() > 0) continue;
    std::printf("step %-5s loss %-15.9g gradient norm %.9g\n", std::to_string(step).c_str(),
                sum.item<float>() / kBatch, norm.item<float>());
    std::fflush(stdout);
  }

  state.at("step").Fill(step);
  if (!FLAGS_save.empty()) Save(state, network, data, world);
  std::printf("Rank %d owns %zu gradients%s%s\n", world.rank(), owned.size() / 2,
              owned.empty() ? "" : ", with their state on ",
              owned.empty() ? "" : pl::ToString(owned[0].place()).c_str());
  if (world.rank() == 0) Evaluate(network, data, stream);
}

}  // namespace
}  // namespace example

int main(int argc, char** argv) {
  return example::Main(argc, argv, __FILE__,
                       "Trains a small classifier, with its optimizer's state in pinned memory.\n\n"
                       "  train_classifier --data=digits.csv --save=digits.safetensors\n"
                       "  pl_launch --nproc=3 -- train_classifier --data=digits.csv --place=cuda:0",
                       example::Run);
}
