// Runs train_classifier as a user would, and checks what it prints and saves.

#include <cmath>
#include <filesystem>
#include <sstream>

#include "paddle_lite/examples/operators.h"
#include "tests/paddle_lite/examples/launch.h"
#include "tests/support/simulator_option.h"
#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

// docs/examples.md gives the reasons for these, and docs/performance.md the measured differences.
constexpr double kGradientTolerance = 0x1p-7, kEarlyTolerance = 0.01, kLateTolerance = 0.01;
constexpr int kShortRun = 10;
constexpr int kWholeRun = 300;

using Operators = OnEachDevice;
INSTANTIATE_ON_EACH_DEVICE(Operators);

TEST_P(Operators, MatchLoopsInDoublePrecision) {
  constexpr int kRows = 7, kColumns = 5, kCount = kRows * kColumns;
  const auto upload = [&](const std::vector<double>& values, DType dtype) {
    return FromVector(values, kCpu).Reshape({-1, kColumns}).To(GetParam(), dtype);
  };
  const std::vector<double> a = RandomValues(kCount, 1, 4), b = RandomValues(kCount, 2, 4);
  std::vector<double> logits = a, targets(kCount);
  logits[0] = 256;  // Its exponential is past float32's range.
  for (int row = 0; row < kRows; ++row) targets[row * kColumns + (row + 1) % kColumns] = 1;

  const Tensor y = upload(a, DType::kBFloat16), dy = upload(b, DType::kBFloat16);
  example::AddBias(y, dy.Slice(0, 1), 0);
  example::ReluBackward(dy, y);
  const Tensor z = upload(logits, DType::kBFloat16);
  const Tensor losses = example::SoftmaxCrossEntropy(z, upload(targets, DType::kFloat32), 0.5);
  const Tensor w = upload(a, DType::kFloat32), v = upload(b, DType::kFloat32);
  example::MomentumStep(w, v, upload(targets, DType::kFloat32), 0.5, 0.25);

  for (int i = 0; i < kCount; ++i) {
    const double relu = std::max(a[i] + b[i % kColumns], 0.0), velocity = b[i] / 2 + targets[i];
    EXPECT_NEAR(ToVector<double>(y)[i], relu, relu / 256);
    EXPECT_EQ(ToVector<double>(dy)[i], relu > 0 ? b[i] : 0);
    EXPECT_EQ(ToVector<double>(v)[i], velocity);
    EXPECT_EQ(ToVector<double>(w)[i], a[i] - velocity / 4);
    double sum = 0;
    for (int j = 0; j < kColumns; ++j) sum += std::exp(logits[i - i % kColumns + j]);
    const double p = std::exp(logits[i]) / sum, gradient = (p - targets[i]) / 2;
    EXPECT_NEAR(ToVector<double>(z)[i], gradient, std::abs(gradient) / 256 + 1e-6);
    if (targets[i] == 0) continue;
    EXPECT_NEAR(ToVector<double>(losses)[i / kColumns], -std::log(p), 1e-5 * (1 - std::log(p)));
  }
}

class Training : public OnEachDevice {
 protected:
  void SetUp() override {
    OnEachDevice::SetUp();
    if (IsSkipped() || std::filesystem::exists(digits_)) return;

    GTEST_SKIP()
        << "there is no data/digits.csv; tests/paddle_lite/examples/fetch_digits.sh gets it";
  }

  // The simulator is too slow for a whole run, and so are ranks that share one GPU.
  static int StepsWith(int ranks) {
    return is_gpu_place(GetParam()) && (ranks > 1 || cuda_sim::IsTheRuntime()) ? kShortRun
                                                                               : kWholeRun;
  }

  // The last of two values of an option counts.
  Output Train(std::vector<std::string> options, int ranks = 1) const {
    options.insert(options.begin(), {"--data=" + digits_, PlaceOption(), "--log_every=1",
                                     "--steps=" + std::to_string(StepsWith(ranks))});
    Output output = Launch("train_classifier", options, ranks);
    EXPECT_EQ(output.status, 0) << output.text;
    return output;
  }

  static void ExpectAgreement(const Output& a, const Output& b, int ranks_of_b) {
    for (const auto series : {&Output::losses, &Output::norms}) {
      const std::vector<double> x = (a.*series)(), y = (b.*series)();
      ASSERT_EQ(x.size(), StepsWith(1));
      ASSERT_EQ(y.size(), StepsWith(ranks_of_b));
      for (int i = 0; i < kShortRun; ++i) {
        EXPECT_NEAR(x[i], y[i], kEarlyTolerance * x[i]) << "step " << i + 1;
      }
    }
    const std::vector<double> x = a.losses(), y = b.losses();
    for (std::size_t i = 0; i < y.size(); ++i)
      EXPECT_NEAR(x[i], y[i], kLateTolerance) << "step " << i + 1;
  }

  // After one step, each velocity is the clipped gradient at the same first weights.
  void ExpectTheCpusFirstGradient(int ranks) const {
    const std::string path = folder_.path() + "/first";
    Train({"--steps=1", "--save=" + path, "--place=cpu"});
    const std::map<std::string, Tensor> expected = LoadSafetensors(path, kCpu);
    Train({"--steps=1", "--save=" + path}, ranks);
    double whole = 0;
    for (const auto& [name, tensor] : LoadSafetensors(path, kCpu)) {
      if (!name.ends_with(".velocity")) continue;
      const auto x = ToVector<double>(expected.at(name)), y = ToVector<double>(tensor);
      double error = 0, square = 0;
      for (std::size_t i = 0; i < x.size(); ++i) {
        error += (x[i] - y[i]) * (x[i] - y[i]);
        square += y[i] * y[i];
      }
      EXPECT_LE(std::sqrt(error / square), kGradientTolerance) << name;
      whole += square;
    }
    EXPECT_NEAR(whole, 1, 1e-5) << "the norm that it is clipped to";
  }

  const std::string digits_ = BesideThisProgram("../data/digits.csv");
};
INSTANTIATE_ON_EACH_DEVICE(Training);

TEST_P(Training, OneRankAndThreeAgreeAndLearnTheDigits) {
  const Output one = Train({}), three = Train({}, 3);
  ExpectAgreement(one, three, 3);
  ExpectTheCpusFirstGradient(3);
  EXPECT_TRUE(one.Has("1438 rows of 64 features in 10 classes") && one.Has("of 359 rows"));
  EXPECT_TRUE(three.Has("Rank 1 owns 2 gradients") && three.Has("Rank 2 owns 0 gradients"));
  if (StepsWith(1) == kShortRun) return;
  EXPECT_GT(one.Numbers("accuracy").at(0), 95);
  if (StepsWith(3) == kShortRun) return;
  EXPECT_GT(three.Numbers("accuracy").at(0), 95);
}

TEST_P(Training, DevicesNeedNoPeerAccess) {
  SKIP_WITHOUT_SIMULATOR();
  if (AvailableBackends().back() != CollectiveBackend::kNccl) GTEST_SKIP() << "needs NCCL";
  const SimulatorOption option("--no_peer_access");
  ExpectTheCpusFirstGradient(2);
}

TEST_P(Training, OffloadingAndResumingChangeNoBit) {
  const std::string on = folder_.path() + "/on", off = folder_.path() + "/off";
  const std::string resumed = folder_.path() + "/resumed";
  for (const int ranks : {1, 3}) {
    SCOPED_TRACE(testing::Message() << ranks << " ranks");
    const Output whole = Train({"--save=" + on}, ranks);
    ASSERT_EQ(whole.losses().size(), StepsWith(ranks));
    EXPECT_TRUE(whole.Has("state on pinned")) << whole.text;

    const Output resident = Train({"--save=" + off, "--offload=false"}, ranks);
    EXPECT_TRUE(resident.Has("state on " + ToString(GetParam()))) << resident.text;
    EXPECT_EQ(resident.losses(), whole.losses());
    EXPECT_TRUE(ReadFile(off) == ReadFile(on));

    std::vector<double> losses = Train({"--save=" + resumed, "--steps=4"}, ranks).losses();
    const Output rest = Train({"--save=" + resumed, "--resume=" + resumed}, ranks);
    for (const double loss : rest.losses()) losses.push_back(loss);
    EXPECT_EQ(losses, whole.losses());
    EXPECT_TRUE(ReadFile(resumed) == ReadFile(on));
  }
  // One rank reads what three wrote, and has nothing left to do.
  Train({"--resume=" + on, "--save=" + resumed + "_by_one",
         "--steps=" + std::to_string(StepsWith(3))});
  EXPECT_TRUE(ReadFile(resumed + "_by_one") == ReadFile(on));
}

TEST_P(Training, TheDeviceAgreesWithTheCpu) {
  if (GetParam() == kCpu) GTEST_SKIP() << "it compares a device with the CPU";
  ExpectAgreement(Train({"--place=cpu"}), Train({}), 1);
  ExpectTheCpusFirstGradient(1);
}

// Twenty rows of two features, with a label that the first one decides.
std::string Table(const std::string& comma = ",", const std::string& newline = "\n") {
  std::ostringstream text;
  for (int i = 0; i < 20; ++i) {
    text << i - 9.5 << comma << i % 3 << comma << (i < 10 ? "low" : "\"high, or so\"") << newline;
  }
  return text.str();
}

TEST(ExampleInput, SpellingsOfATableTrainAlike) {
  SKIP_ON_SIMULATOR();
  const TempFolder folder;
  const auto train = [&](const std::string& text) {
    return Launch("train_classifier",
                  {"--data=" + folder.Write("data.csv", text), "--steps=2", "--log_every=1"});
  };
  const Output plain = train(Table());
  ASSERT_TRUE(plain.status == 0 && plain.Has("16 rows of 2 features in 2 classes")) << plain.text;
  for (const std::string& text :
       {"\xEF\xBB\xBF" + Table(",", "\r\n"), "x;y;class\n" + Table(";") + ";;\n", Table("\t", "\r"),
        "0,1,target\n" + Table(" , ", ",\n\n"),
        ",x,y,class\n7," + Table(",", "\n7,").substr(0, Table(",", "\n7,").size() - 2)}) {
    EXPECT_EQ(train(text).text, plain.text) << text;
  }
}

// The last feature has few values, so it would pass for the label.
TEST(ExampleInput, AnEmptyLabelColumnIsNamed) {
  SKIP_ON_SIMULATOR();
  const TempFolder folder;
  std::string rows;
  for (int i = 0; i < 20; ++i) rows += std::to_string(i) + ",5," + std::to_string(i % 2) + ",\n";
  for (const auto& [text, words] : std::map<std::string, std::string>{
           {"x,y,z,kind\n" + rows, "line 2 has no label in column 4, 'kind'"},
           {"x,y,z,kind\n1,5,0,a\n" + rows, "line 3 has no label in column 4, 'kind'"},
           {",y,z,kind\n" + rows, "line 2 has no label in column 4, 'kind'"},
           {rows, "column 4 is empty"},
           {"x,y,z,kind\n" + Table(), "line 2 has no label in column 4, 'kind'"},
           {"1,2,\n" + Table(), "line 1 has no label in column 3"},
           {"x,kind\n" + Table(), "line 1 has 2 columns, and others have 3"}}) {
    ExpectRefusal("train_classifier", {"--data=" + folder.Write("bad.csv", text), "--steps=1"},
                  words);
  }
  // These have only a comma too many.
  for (const std::string& text : {"x,y,kind,\n" + rows, Table(",", ",\n")}) {
    const Output output =
        Launch("train_classifier", {"--data=" + folder.Write("good.csv", text), "--steps=1"});
    EXPECT_TRUE(output.Has("2 features in 2 classes")) << output.text;
  }
}

TEST(ExampleInput, IsRefusedWithItsCause) {
  SKIP_ON_SIMULATOR();
  const TempFolder folder;
  std::string many;
  for (int i = 0; i < 400; ++i) many += "1," + std::to_string(i % 129) + "\n";
  for (const auto& [text, words] : std::map<std::string, std::string>{
           {"", "empty"},
           {"\x1f\x8b", "gunzip"},
           {std::string("1\0,\0", 4), "not UTF-8"},
           {"1,a\n2,a\n", "fewer than 5 rows"},
           {Table(" "), "one column"},
           {Table() + "1,2,\"low\n", "line 21 opens a quote"},
           {"1,low\n" + Table(), "line 1 has 2 columns, and others have 3"},
           {Table() + "1,2,\n", "line 21 has no label in column 3"},
           {Table() + "1,2,Low\n", "line 21 alone has the label 'Low'"},
           {Table() + "1,,low\n", "line 21, column 2 holds ''"},
           {Table() + "nan,2,low\n", "line 21, column 1 holds 'nan'"},
           {Table(";") + "1,5;2;low\n", "holds '1,5'"},
           {"1,a\n2,a\n3,a\n4,a\n5,a\n", "the same label"},
           {many, "129 classes"}}) {
    ExpectRefusal("train_classifier", {"--data=" + folder.Write("bad.csv", text)}, words);
  }

  const std::string path = folder.Write("data.csv", Table()), data = "--data=" + path;
  const std::string other = "--data=" + folder.Write("other.csv", Table() + Table());
  const std::string saved = folder.path() + "/saved";
  ASSERT_EQ(Launch("train_classifier", {data, "--steps=2", "--save=" + saved}).status, 0);
  ExpectRefusal("train_classifier", {other, "--resume=" + saved}, "was not saved from training on");
  ExpectRefusal("train_classifier", {data, "--resume=" + saved, "--steps=1"}, "at step 2 already");
  ExpectRefusal("train_classifier", {data, "--save=" + path}, "would overwrite");
  ExpectRefusal("train_classifier", {data, "--save=" + saved + "/x"}, "no folder");
  ExpectRefusal("train_classifier", {data + ".absent"}, "No such file");
  ExpectRefusal("train_classifier", {data, "--place=pinned"}, "cpu or cuda:N");
  ExpectRefusal("train_classifier", {path}, "Unexpected argument");
  ExpectRefusal("train_classifier", {}, "--data is required");
  for (const char* program : {"llama", "train_classifier"}) {
    const Output help = Launch(program, {"--help"});
    EXPECT_TRUE(help.status == 0 && help.Has("--place=cpu")) << help.text;
  }
}

}  // namespace
}  // namespace paddle_lite::test
