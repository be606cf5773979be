#pragma once
// A use of every kernel in every type, to compare one back end with another.

#include <algorithm>
#include <random>
#include <set>
#include <vector>

#include <graft/runner/backend.hpp>

namespace graft::test {

namespace kernels = detail::kernels;

/// The kernel bodies in plain loops, and products by their definition.
class PlainBackend : public detail::HostBackend {
 public:
  void launch(const kernels::Launch& launch) override { kernels::run_on_host(launch, 0, launch.count); }
  void multiply(const kernels::Product& product) override { multiply_stored(product, false); }

 protected:
  static void multiply_stored(const kernels::Product& p, bool by_columns) {
    const auto place = [&](const kernels::Matrices& m, int64_t batch, int64_t row, int64_t column) {
      if (m.transposed != by_columns) std::swap(row, column);
      return static_cast<size_t>(batch * m.batch_stride + row * m.row_stride + column);
    };
    const auto at = [&](const kernels::Matrices& m, int64_t batch, int64_t row, int64_t column) {
      return detail::load_number<double>(p.type, m.data, place(m, batch, row, column));
    };
    for (int64_t index = 0; index < p.batch * p.rows * p.columns; ++index) {
      const int64_t batch = index / p.columns / p.rows;
      const int64_t row = index / p.columns % p.rows;
      const int64_t column = index % p.columns;
      double sum = p.accumulates ? at(p.c, batch, row, column) : 0;
      for (int64_t k = 0; k < p.depth; ++k) sum += at(p.a, batch, row, k) * at(p.b, batch, k, column);
      detail::store_number(p.type, p.c.data, place(p.c, batch, row, column), sum);
    }
  }
};

/// Runs all cases on one back end, and keeps what each launch left in its outputs.
class KernelCases {
 public:
  struct Result {
    std::string name;
    std::vector<double> values;
  };

  std::vector<Result> results;
  /// The alternatives of `kernels::Kernel` that ran.
  std::set<size_t> covered;

  explicit KernelCases(detail::Backend& backend) : backend_(&backend) {
    using enum ElementType;
    for (const ElementType type : {UInt8, Float16, Float32, Float64, Int64, UInt64}) {
      type_ = type;
      on_words();
      if (bits_of(type) < 32) continue;
      on_numbers(type);
      if (!is_float(type)) continue;
      on_floats();
      on_images();
      on_attention();
      on_products();
    }
  }

  /// A line for each result that is not the same up to rounding.
  std::string differences_from(const KernelCases& other) const {
    std::string text;
    for (size_t i = 0; i < results.size(); ++i) {
      const auto agree = [](double a, double b) {
        return a == b || (std::isnan(a) && std::isnan(b)) ||
               (std::isfinite(a - b) && std::abs(a - b) <= 2e-5 * (1 + std::abs(b)));
      };
      const std::vector<double>& ours = results[i].values;
      const auto [a, b] = std::mismatch(ours.begin(), ours.end(), other.results.at(i).values.begin(), agree);
      if (a != ours.end())
        text += results[i].name + ": " + std::to_string(*a) + " instead of " + std::to_string(*b) + '\n';
    }
    return text;
  }

 private:
  struct Buffer {
    std::shared_ptr<void> memory;
    ElementType type;
    size_t count;
    bool is_output;
  };

  void* buffer(ElementType type, const std::vector<double>& values, bool is_output = false) {
    std::string bytes(values.size() * bits_of(type) / 8, '\0');
    for (size_t i = 0; i < values.size(); ++i) detail::store_number(type, bytes.data(), i, values[i]);
    buffers_.push_back({backend_->allocate(bytes.size()), type, values.size(), is_output});
    backend_->upload(buffers_.back().memory.get(), bytes.data(), bytes.size());
    return buffers_.back().memory.get();
  }
  std::vector<double> numbers(int64_t count, double low, double high) const {
    std::mt19937 generator(static_cast<unsigned>(results.size() * 16 + buffers_.size()));
    std::vector<double> values(static_cast<size_t>(count));
    for (double& value : values) value = low + (high - low) * static_cast<double>(generator() % 1024) / 1024;
    return values;
  }
  void* in(int64_t count) {
    const double span = is_float(type_) ? 1.5 : 9;
    return buffer(type_, numbers(count, type_ == ElementType::UInt8 || type_ == ElementType::UInt64 ? 0 : -span, span));
  }
  void* out(int64_t count, ElementType type = ElementType::Unknown) {
    return buffer(type == ElementType::Unknown ? type_ : type, numbers(count, 0, 2), true);
  }
  int64_t* indices(int64_t count, double low, double bound) {
    return static_cast<int64_t*>(buffer(ElementType::Int64, numbers(count, low, bound)));
  }

  void collect(const std::string& name) {
    Result result{name + " on " + std::string(name_of(type_)), {}};
    for (const Buffer& held : buffers_) {
      std::string bytes(held.count * bits_of(held.type) / 8, '\0');
      backend_->download(bytes.data(), held.memory.get(), bytes.size());
      for (size_t i = 0; held.is_output && i < held.count; ++i)
        result.values.push_back(detail::load_number<double>(held.type, bytes.data(), i));
    }
    buffers_.clear();
    results.push_back(result);
  }
  void run(const std::string& name, const kernels::Kernel& kernel, int64_t count) {
    covered.insert(kernel.index());
    backend_->launch({kernel, type_, count, int64_t{1} << 17});  // enough work to be shared out
    collect(name);
  }

  void on_words() {
    kernels::Copy copy{out(6300), in(6300), {}};
    copy.walk.add_axis(3, {2100, 1});
    copy.walk.add_axis(2100, {1, 3});
    run("Copy", copy, copy.walk.runs());
    run("Gather", kernels::Gather{out(400), in(560), indices(5, 0, 7), 7, 5, 40}, 10);
  }

  void on_numbers(ElementType type) {
    using enum detail::ScalarOp;
    for (size_t index = 0; index < detail::scalar_op_names.size(); ++index) {
      const auto op = static_cast<detail::ScalarOp>(index);
      if (is_float(type) ? needs_integers(op) : needs_floats(op)) continue;
      kernels::Map map{out(210), {in(210), in(70), in(3)}, op, {}};
      map.walk.add_axis(3, {70, 0, 1, 70});
      map.walk.add_axis(70, {1, 1, 0, 1});
      run(std::string(detail::scalar_op_names[index]), map, map.walk.runs());
    }
    for (const int number : {1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 16}) {
      const auto other = static_cast<ElementType>(number);
      run("Convert to " + std::string(name_of(other)), kernels::Convert{out(300, other), in(300), other, type}, 300);
      run("Convert from " + std::string(name_of(other)),
          kernels::Convert{out(300), buffer(other, numbers(300, 0, 99)), type, other}, 300);
    }
    for (const int64_t length : {1, 5, 77}) {  // shorter and longer than a warp
      for (const auto op : {Add, Mul, Min, Max}) run("Reduce", kernels::Reduce{out(9), in(9 * length), length, op}, 9);
      run("Cumulate", kernels::Cumulate{out(9 * length), in(9 * length), length, Add, length == 5, length == 77}, 9);
      run("Rank",
          kernels::Rank{static_cast<int64_t*>(out(9 * (length / 2 + 1), ElementType::Int64)), in(9 * length), length,
                        length / 2 + 1, length != 5, false},
          9);
    }
    for (const bool replaces : {false, true})
      run("Scatter", kernels::Scatter{out(160), in(360), indices(9, 0, 4), 9, 40, replaces, Add}, 40);
  }

  void on_floats() {
    for (const bool flag : {false, true}) {
      run("Random", kernels::Random{out(300), 7, flag}, 300);
      for (const int64_t length : {1, 5, 77}) {
        run("Softmax", kernels::Softmax{out(9 * length), in(9 * length), length, flag}, 9);
        run("Normalize", kernels::Normalize{out(9 * length), out(9), out(9), in(9 * length), length, 1e-5, flag}, 9);
      }
    }
    const auto* weights = static_cast<const double*>(buffer(ElementType::Float64, numbers(20, 0, 1)));
    run("Resample", kernels::Resample{out(150), in(210), indices(20, 0, 7), weights, 7, 5, 15, 4}, 150);
  }

  void on_images() {
    using Padding = kernels::GridSample::Padding;
    for (const int64_t taps : {1, 2, 4}) {
      for (const auto padding : {Padding::Zeros, Padding::Border, Padding::Reflection})
        run("GridSample",
            kernels::GridSample{out(180), in(210), in(120), 3, 30, 2, {7, 5, 0}, taps, padding, taps == 2}, 180);
    }
    const kernels::Window window{{3, 2, 2, 1, 1, 0, 0}, {6, 3, 3, 2, 1, 1, 1}, {40, 40, 2, 1, 2, 1, 1}};
    const int64_t taps = 2 * window.taps();
    run("Unfold", kernels::Unfold{out(taps * 4 * 40), in(2 * window.pixels()), window, 1, 4}, taps);
    run("Fold", kernels::Fold{out(2 * window.pixels()), in(taps * window.steps()), window}, 2 * window.pixels());
    using Kind = kernels::Pool::Kind;
    for (const auto kind : {Kind::Max, Kind::Sum, Kind::Mean, Kind::MeanWithPadding}) {
      const int64_t count = 2 * window.steps();
      run("Pool",
          kernels::Pool{out(count), static_cast<int64_t*>(out(count, ElementType::Int64)), in(2 * window.pixels()),
                        window, kind},
          count);
    }
  }

  /// Two batch rows of four heads in two groups, with five queries. The tile is rows 2 to 8, and keys 10 to 79.
  void on_attention() {
    for (const bool masked : {false, true}) {
      run("AttentionTile",
          kernels::AttentionTile{out(1960),
                                 7,
                                 70,
                                 2,
                                 10,
                                 out(1600),
                                 out(40),
                                 out(40),
                                 5,
                                 4,
                                 2,
                                 40,
                                 0.7,
                                 masked ? 2.0 : 0.0,
                                 masked ? in(800) : nullptr,
                                 {400, 0, 80, 1},
                                 indices(2, 40, 70),
                                 indices(2, 60, 80),
                                 masked,
                                 masked ? 37 : -1},
          28);
    }
  }

  /// Rows with room to spare, and sides long enough to be cut.
  void on_products() {
    for (const unsigned bits : {0U, 1U, 2U, 3U, 5U, 6U}) {
      const int64_t rows = bits % 3 == 0 ? 210 : 100;
      const int64_t columns = 310 - rows;
      constexpr int64_t depth = 48;
      const auto matrices = [&](int64_t height, int64_t width, bool transposed, bool is_output) {
        if (transposed) std::swap(height, width);
        const int64_t count = height * (width + 3);
        return kernels::Matrices{is_output ? out(2 * count) : in(2 * count), width + 3,
                                 !is_output && bits == 5 ? 0 : count, transposed};
      };
      backend_->multiply({type_, rows, columns, depth, matrices(rows, depth, (bits & 1U) != 0, false),
                          matrices(depth, columns, (bits & 2U) != 0, false), matrices(rows, columns, false, true),
                          bits >= 5 ? 2 : 1, bits >= 5});
      collect("Product " + std::to_string(bits));
    }
  }

  detail::Backend* backend_;
  ElementType type_ = ElementType::Float32;
  std::vector<Buffer> buffers_;
};

}  // namespace graft::test
