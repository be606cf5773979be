#include <barrier>
#include <catch2/generators/catch_generators.hpp>
#include <thread>

#include <graft/io/mapped_file.hpp>
#include <graft/runner/open_device.hpp>
#include <graft/runner/runner.hpp>
#include <graft/runner/staging_buffer.hpp>

#include "runner/kernel_cases.hpp"
#include "support/optimized.hpp"

using namespace graft;
using namespace graft::test;

namespace {

/// Threads that meet as the lanes of a warp do.
struct ThreadTeam {
  static constexpr int64_t size = 3;
  int64_t lane;
  std::barrier<>* meeting;
  std::array<uint64_t, size>* shared;

  template <class T>
  T combine(detail::ScalarOp op, T value) const {
    detail::store_as<T>(shared->data() + lane, 0, value);
    meeting->arrive_and_wait();
    T total = detail::load_as<T>(shared->data(), 0);
    for (size_t other = 1; other < size; ++other)
      total = apply_scalar(op, total, detail::load_as<T>(shared->data() + other, 0));
    meeting->arrive_and_wait();
    return total;
  }
};

/// What sets a GPU apart, on the CPU: memory that only copies and kernels can touch and that starts as NaN, rows that
/// a team shares, and products as BLAS reads them.
class RemoteBackend final : public PlainBackend {
 public:
  explicit RemoteBackend(bool in_teams = false) : in_teams_(in_teams) {}
  RemoteBackend(const RemoteBackend&) = delete;
  RemoteBackend& operator=(const RemoteBackend&) = delete;
  ~RemoteBackend() override { ::munmap(arena_, capacity); }

  size_t live_bytes = 0;
  size_t peak_bytes = 0;
  size_t downloaded_bytes = 0;

  bool reads_host_memory() const override { return false; }
  std::shared_ptr<void> allocate(size_t bytes) override {
    if (bytes > capacity - used_) throw std::bad_alloc();
    void* memory = static_cast<char*>(arena_) + std::exchange(used_, used_ + (bytes + 7) / 8 * 8);
    unlocked([&] { std::memset(memory, 0xFF, bytes); });
    peak_bytes = std::max(peak_bytes, live_bytes += bytes);
    return {memory, [this, bytes](void*) { live_bytes -= bytes; }};
  }
  void upload(void* device, const void* host, size_t bytes) override {
    unlocked([&] { std::memcpy(device, host, bytes); });
  }
  void download(void* host, const void* device, size_t bytes) override {
    downloaded_bytes += bytes;
    upload(host, device, bytes);
  }
  void multiply(const kernels::Product& product) override {
    unlocked([&] { multiply_stored(product.for_blas(), true); });
  }
  void launch(const kernels::Launch& launch) override {
    unlocked([&] {
      if (!in_teams_) return PlainBackend::launch(launch);
      std::barrier<> meeting(ThreadTeam::size);
      std::array<uint64_t, ThreadTeam::size> shared{};
      std::array<std::jthread, ThreadTeam::size> threads;
      for (int64_t lane = 0; std::jthread& thread : threads)
        thread = std::jthread(
            [&, own = lane++] { kernels::run_on_host(launch, 0, launch.count, ThreadTeam{own, &meeting, &shared}); });
    });
  }

 private:
  static constexpr size_t capacity = size_t{1} << 30U;

  void unlocked(const std::function<void()>& work) {
    if (::mprotect(arena_, used_, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
    work();
    if (::mprotect(arena_, used_, PROT_NONE) != 0) throw std::bad_alloc();
  }

  bool in_teams_;
  void* arena_ = ::mmap(nullptr, capacity, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  size_t used_ = 0;
};

/// The CPU, with a count of the memory that is in use.
class CountingBackend final : public detail::HostBackend {
 public:
  size_t live_bytes = 0;
  size_t peak_bytes = 0;

  std::shared_ptr<void> allocate(size_t bytes) override {
    peak_bytes = std::max(peak_bytes, live_bytes += bytes);
    const std::shared_ptr<void> memory = HostBackend::allocate(bytes);
    return {memory.get(), [this, memory, bytes](void*) { live_bytes -= bytes; }};
  }
  void launch(const kernels::Launch& launch) override { cpu().backend().launch(launch); }
  void multiply(const kernels::Product& product) override { cpu().backend().multiply(product); }
};

void check_fused_fixtures_on(const Device& device) {
  for (const std::string name : {"llama", "unet_sdpa"}) {
    CAPTURE(name);
    const Feed feed = name == "llama" ? decoder_step({{1, 1, 1, 1, 1}}, 2) : Feed{{{"B", 1}, {"H", 2}, {"W", 4}}};
    const std::string original = read_file(fixture(name));
    const std::string fused =
        Optimized::from_bytes(original, {.target = name == "llama" ? "ort-cpu" : "ort-cuda", .feeds = {}}).bytes;
    for (const std::string& model : {original, fused})
      CHECK(runner_error(original, model, feed, device) <= float32_tolerance);
  }
}

}  // namespace

TEST_CASE("every kernel gives the same on all cores, and when a team shares each row") {
  PlainBackend plain;
  RemoteBackend remote(true);
  const KernelCases expected(plain);
  CHECK(expected.covered.size() == std::variant_size_v<kernels::Kernel>);
  CHECK(KernelCases(cpu().backend()).differences_from(expected).empty());
  CHECK(KernelCases(remote).differences_from(expected).empty());
}

TEST_CASE("the comparison of kernels notices one that is not run") {
  struct Lazy : PlainBackend {
    void launch(const kernels::Launch& launch) override { kernels::run_on_host(launch, 1, launch.count); }
  } lazy;
  PlainBackend plain;
  const std::string differences = KernelCases(lazy).differences_from(KernelCases(plain));
  for (const char* kernel : {"Copy", "Reduce", "Softmax", "Unfold", "AttentionTile"})
    CHECK_THAT(differences, ContainsSubstring(kernel));
}

TEST_CASE("models run where the host cannot touch the memory") {
  check_fused_fixtures_on({std::make_shared<RemoteBackend>(), detail::builtin_kernels()});
}

TEST_CASE("models run on CUDA") {
  std::optional<Device> gpu;
  try {
    gpu = open_device("cuda");
  } catch (const Error& error) {
    REQUIRE_THAT(error.what(), ContainsSubstring("there is no CUDA device"));
    SKIP(error.what());
  }
  check_fused_fixtures_on(*gpu);
}

TEST_CASE("values stay on the device, and go after their last use") {
  std::string nodes = "v0 = Relu(x)\n";
  for (int i = 0; i < 20; ++i) nodes += fmt::format("v{} = Add(v{}, x)\n", i + 1, i);
  const Model model = model_of("(float[1000] x) => (float[1000] v20) {" + nodes + "}");
  const auto backend = std::make_shared<RemoteBackend>();
  const Device device(backend, detail::builtin_kernels());
  const List<Tensor> outputs =
      Runner(model, device).run({{"x", Tensor::of(ElementType::Float32, {1000}, List<float>(1000, 1))}});
  CHECK(outputs[0].values<float>() == List<float>(1000, 21));
  CHECK(backend->peak_bytes == 12000);
  CHECK(backend->downloaded_bytes == 4000);
  CHECK(backend->live_bytes == 0);
}

TEST_CASE("attention over 4,096 queries holds no matrix of all logits") {
  const std::string bytes =
      bytes_of(R"((float[1,4096,8] q, float[1,4096,8] k, float[1,4096,8] v) => (float[1,4096,8] y) {
      y = com.microsoft.MultiHeadAttention<num_heads = 1, unidirectional = 1>(q, k, v) })");
  const auto backend = std::make_shared<CountingBackend>();
  CHECK(runner_error(bytes, bytes, {}, {backend, detail::builtin_kernels()}) <= float32_tolerance);
  CHECK(backend->peak_bytes < sizeof(float) * 4096 * 4096 / 32);
}

TEST_CASE("an upload waits only for a full staging buffer, and its source may change at once") {
  std::array<char, 10> pinned{};
  List<std::function<void()>> queue;
  size_t waits = 0;
  const auto enqueue = [&](void* to, const void* from, size_t bytes) {
    queue.push_back([=] { std::memcpy(to, from, bytes); });
  };
  detail::StagingBuffer staging(pinned, enqueue, [&] {
    ++waits;
    for (const auto& copy : std::exchange(queue, {})) copy();
  });
  std::string device(34, ' ');
  for (size_t place = 0; const auto& [size, letter] : {std::pair{4U, 'a'}, {5U, 'b'}, {25U, 'c'}}) {
    CHECK(waits == 0);
    std::string host(size, letter);
    staging.upload(device.data() + std::exchange(place, place + size), host.data(), size);
    host.assign(size, '?');
  }
  CHECK(waits == 3);
  staging.drain();
  CHECK(device == "aaaabbbbb" + std::string(25, 'c'));
}
