// Compares a device with the CPU: in every kernel, or on whole models. check.py runs it.
#include <graft/io/load.hpp>
#include <graft/runner/open_device.hpp>
#include <graft/runner/verify.hpp>

#include "runner/kernel_cases.hpp"

using namespace graft;

namespace {

bool kernels_agree(const Device& device) {
  test::PlainBackend plain;
  const test::KernelCases cases(device.backend());
  const std::string differences = cases.differences_from(test::KernelCases(plain));
  fmt::print("{}{} launches of {} kernels and the matrix product\n", differences, cases.results.size(),
             cases.covered.size());
  return differences.empty();
}

/// `verify` runs both of its models on one device, and so misses a fault that both share.
bool model_agrees(const Device& device, const Model& model) {
  const Device cpu = open_device();
  const VerifyOptions options;
  detail::Comparison comparison(model, model, device, options);
  detail::Reference reference(model.graph(), detail::open_session(model, cpu, {}), options, {model.assumptions},
                              [&](const detail::Sample& sample) { comparison.add(sample); });
  reference.visit_ordinary();
  const Verification verification = comparison.finish(reference.left_out);
  fmt::print("{}", summarize(verification));
  return verification.passed();
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2 || argc > 3) throw Error("usage: gpu-tests DEVICE [MODEL]");
  const Device device = open_device(argv[1]);
  return (argc == 2 ? kernels_agree(device) : model_agrees(device, load(argv[2]))) ? 0 : 1;
} catch (const std::exception& error) {
  constexpr int skipped = 77;
  fmt::print("{}\n", error.what());
  return std::string_view(error.what()).starts_with("there is no CUDA device") ? skipped : 1;
}
