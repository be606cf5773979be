#pragma once

#include <Eigen/ThreadPool>
#include <future>

#include <graft/runner/backend.hpp>

namespace graft::detail {

/// Uses all cores. Each element is computed by one thread, so results are deterministic on a given machine.
class CpuBackend final : public HostBackend {
 public:
  using Multiply = void (*)(const kernels::Product&);

  /// Each does one product on one thread: see `eigen_product`.
  CpuBackend(Multiply floats, Multiply doubles) : floats_(floats), doubles_(doubles) {}

  void launch(const kernels::Launch& launch) override {
    constexpr int64_t work_of_piece = 1 << 15;
    const int64_t length = ceiling(launch.count, std::max<int64_t>(launch.work / work_of_piece, 1));
    in_parallel(ceiling(launch.count, length), [&](int64_t piece) {
      kernels::run_on_host(launch, piece * length, std::min((piece + 1) * length, launch.count));
    });
  }

  void multiply(const kernels::Product& product) override {
    // Each tile repacks its operands, so tiles are as large and as square as they can be while keeping all cores busy.
    constexpr double least_work = 1e6;
    const double work = static_cast<double>(product.rows * product.columns) * static_cast<double>(product.depth);
    int64_t height = product.rows;
    int64_t width = product.columns;
    const auto pieces = [&] { return ceiling(product.rows, height) * ceiling(product.columns, width); };
    while (product.batch * pieces() < 2 * int64_t{cores_} && work / static_cast<double>(pieces()) >= least_work &&
           std::max(height, width) > panel) {
      int64_t& longer = height > width ? height : width;
      longer = ceiling(longer, 2 * panel) * panel;
    }
    const auto multiply_piece = [&](int64_t index) {
      const int64_t top = index % pieces() / ceiling(product.columns, width) * height;
      const int64_t left = index % ceiling(product.columns, width) * width;
      const auto move = [&](kernels::Matrices& m, int64_t row, int64_t column) {
        const int64_t offset = m.transposed ? column * m.row_stride + row : row * m.row_stride + column;
        m.data = static_cast<char*>(m.data) +
                 (index / pieces() * m.batch_stride + offset) * static_cast<int64_t>(bits_of(product.type) / 8);
      };
      kernels::Product piece = product;
      piece.rows = std::min(height, product.rows - top);
      piece.columns = std::min(width, product.columns - left);
      move(piece.a, top, 0);
      move(piece.b, 0, left);
      move(piece.c, top, left);
      (product.type == ElementType::Float64 ? doubles_ : floats_)(piece);
    };
    in_parallel(product.batch * pieces(), multiply_piece, work * static_cast<double>(product.batch) >= least_work);
  }

 private:
  static constexpr int64_t panel = 48;  // the most columns that Eigen multiplies at once

  static int64_t ceiling(int64_t a, int64_t b) { return (a + b - 1) / b; }

  void in_parallel(int64_t count, const std::function<void(int64_t)>& task, bool is_worth_it = true) {
    std::atomic<int64_t> next = 0;
    const auto work = [&] {
      for (int64_t index = next++; index < count; index = next++) task(index);
    };
    const int64_t helpers = is_worth_it ? std::min<int64_t>(cores_, count) - 1 : 0;
    if (helpers <= 0) return work();
    std::call_once(started_, [this] { pool_ = std::make_unique<Eigen::ThreadPool>(cores_ - 1); });
    std::vector<std::future<void>> results;
    for (int64_t worker = 0; worker <= helpers; ++worker) {
      const auto job = std::make_shared<std::packaged_task<void()>>(work);
      results.push_back(job->get_future());
      if (worker < helpers) {
        pool_->Schedule([job] { (*job)(); });
      } else {
        (*job)();
      }
    }
    // All tasks must have finished before an exception leaves this frame.
    for (const auto& result : results) result.wait();
    for (auto& result : results) result.get();
  }

  Multiply floats_;
  Multiply doubles_;
  int cores_ = static_cast<int>(std::thread::hardware_concurrency());
  std::once_flag started_;
  std::unique_ptr<Eigen::ThreadPool> pool_;
};

}  // namespace graft::detail
