// Compiled once for each instruction set, with Eigen's namespace renamed so that the linker keeps the versions apart.
#include <graft/runner/eigen_product.hpp>

#include "entry_points.hpp"

void GRAFT_PRODUCT(const graft::detail::kernels::Product& product) { graft::detail::eigen_product<float>(product); }
