#pragma once
// Functions of files that are compiled with flags of their own.

#include <string>

#include <graft/runner/backend.hpp>

extern "C" {
/// wide_product.cpp, for each instruction set.
void graft_product_avx2(const graft::detail::kernels::Product& product);
void graft_product_avx512f(const graft::detail::kernels::Product& product);

/// cuda.cu. It sets one of the two.
void graft_open_cuda(std::shared_ptr<graft::detail::Backend>& backend, std::string& failure);
}
