// The metadata by which a rank's file, in the layout of PyTorch's distributed checkpoints, says
// where each of its boxes starts in the tensor of that name.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "framework/tensor/shape.h"

namespace paddle_lite::io {

inline constexpr const char* kShardingInfoKey = "DCP_SHARDING_INFO";
inline constexpr const char* kShardingVersionKey = "DCP_VERSION";
// Only a file that belongs to a manifest has this one.
inline constexpr const char* kSavedStateKey = "paddle_lite_state";

// Between the offsets and the value of kShardingInfoKey. Both throw a clause.
std::map<std::string, Shape> ParseShardingInfo(std::string_view json);
std::string RenderShardingInfo(const std::map<std::string, Shape>& all);

}  // namespace paddle_lite::io
