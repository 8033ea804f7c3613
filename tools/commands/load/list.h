#pragma once

#include <string>

#include "framework/io/reader.h"

namespace paddle_lite::tools {

// Prints each tensor's name, dtype and shape, as text or as JSON, and reads none of them.
void PrintListing(const std::string& model, const CheckpointOptions& options);

}  // namespace paddle_lite::tools
