// What the targets of the formats other than safetensors share.
#pragma once

#include <string_view>

namespace paddle_lite::fuzz {

// Opens `content` as a checkpoint of any format, and decodes its tensors. Returns whether it could.
bool CheckAnyFile(std::string_view content);

}  // namespace paddle_lite::fuzz
