// Prints the seconds that each of several runs of a model takes. runner.py calls it.
#include <chrono>

#include <graft/io/load.hpp>
#include <graft/io/tensor_folder.hpp>
#include <graft/runner/open_device.hpp>
#include <graft/runner/runner.hpp>

using namespace graft;

int main(int argc, char** argv) try {
  if (argc != 6) throw Error("usage: time-runner MODEL INPUTS OUTPUTS DEVICE RUNS");
  const Device device = open_device(argv[4]);
  const Model model = load(argv[1]);
  Runner runner(model, device);
  const InputFolder inputs = read_inputs(model, argv[2]);
  List<Tensor> outputs;
  for (int runs = std::stoi(argv[5]); runs > 0; --runs) {
    const auto start = std::chrono::steady_clock::now();
    outputs = runner.run(inputs.feed);
    fmt::print("{}\n", std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  write_outputs(model, outputs, argv[3], inputs);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 2;
}
