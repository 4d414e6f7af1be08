// CuPy's kernels include this for the parts of `std` that device code has.
#pragma once
#include "../gputool_emulator/standard.h"
