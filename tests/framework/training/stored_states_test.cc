// Each version of the format keeps a folder in stored_states/, which two ranks saved with the first
// release that had it, and which never changes.
#include "tests/framework/training/states.h"

namespace paddle_lite::test {
namespace {

constexpr const char* kVersion1 = PADDLE_LITE_STORED_STATES "/version1";

void ExpectVersion1(const CheckpointReader& reader) {
  const auto state = reader.ReadAll(kCpu);
  EXPECT_EQ(state.size(), 4);
  for (const char* name : {"weight", "tied"}) {
    EXPECT_EQ(state.at(name).dims(), (Shape{3, 4}));
    EXPECT_EQ(IntsOf(state.at(name)), IntsOf(Counting({3, 4})));
  }
  EXPECT_EQ(IntsOf(state.at("random@rank1")), (Ints{1, 1}));
  EXPECT_EQ(reader.metadata(), (std::map<std::string, std::string>{{"step", "12"}}));
}

TEST(StoredStates, Version1Opens) {
  ExpectVersion1(CheckpointReader(kVersion1));
  const auto state = LoadCheckpoint(kVersion1, kCpu);
  EXPECT_EQ(state.at("tied").data<void>(), state.at("weight").data<void>());
}

TEST(StoredStates, PlLoadVerifiesAndMergesOne) {
  const TempFolder folder;
  const std::string merged = folder.path() + "/one.safetensors";
  const std::string command = StrCat("'", BesideThisProgram("pl_load"), "' --model='", kVersion1,
                                     "' --place=cpu --verify --save='", merged, "'");
  ASSERT_EQ(RunCommand(command).status, 0);
  ExpectVersion1(CheckpointReader(merged));
}

}  // namespace
}  // namespace paddle_lite::test
