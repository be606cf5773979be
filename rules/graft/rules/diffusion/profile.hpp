#pragma once
// TensorRT optimization profiles: the min, opt and max shape of each input of a diffusion model.

#include <range/v3/algorithm/any_of.hpp>
#include <range/v3/range/conversion.hpp>
#include <range/v3/view/filter.hpp>
#include <range/v3/view/transform.hpp>
#include <range/v3/view/zip.hpp>

#include <graft/ir/copy.hpp>
#include <graft/passes/fix_dimensions.hpp>

namespace graft::rules {

struct ProfileOptions {
  /// The opt shapes: the number of images, and their size in pixels.
  int64_t batch = 1;
  int64_t height = 512;
  int64_t width = 512;
  /// Whether min and max equal opt.
  bool static_batch = false;
  bool static_shape = false;
  int64_t min_batch = 1;
  int64_t max_batch = 16;
  int64_t min_size = 256;
  int64_t max_size = 1024;
  /// Classifier-free guidance doubles the batch of a UNet and a ControlNet.
  bool guidance = true;
  int64_t tokens = 77;
  /// Sizes for any other named axes.
  List<NamedSize> sizes{};
};

struct InputProfile {
  std::string name;
  Ints min;
  Ints opt;
  Ints max;
};

namespace detail::profile {

inline constexpr int64_t pixels_per_latent = 8;

struct Call {
  int64_t batch;
  int64_t height;
  int64_t width;
};

inline void check(const ProfileOptions& o) {
  const auto require_within = [](const char* what, int64_t size, int64_t least, int64_t most, const char* flag) {
    if (least < 1 || least > most || most > INT32_MAX / 2)
      throw Error("--min-{0} {1} to --max-{0} {2} is no range of sizes", flag, least, most);
    if (size < least || size > most)
      throw Error("the {} {} is out of the range {} to {}; --min-{} and --max-{} set that", what, size, least, most,
                  flag, flag);
  };
  require_within("batch", o.batch, o.min_batch, o.max_batch, "batch");
  require_within("height", o.height, o.min_size, o.max_size, "size");
  require_within("width", o.width, o.min_size, o.max_size, "size");
  for (const int64_t size : {o.height, o.width, o.min_size, o.max_size}) {
    if (size % pixels_per_latent != 0) throw Error("the size {} is not a multiple of {}", size, pixels_per_latent);
  }
  if (o.tokens < 1 || o.tokens > INT32_MAX) throw Error("a prompt cannot have {} tokens", o.tokens);
}

inline Values required_inputs(const Model& model) {
  return model.graph().inputs() | ranges::views::filter([](Value input) { return !input->tensor; }) |
         ranges::to<List>();
}

/// The uses of an input, looking through a Cast, arithmetic with a scalar, and a Gather or Squeeze that unstacks it.
inline List<Use> first_readers(Value input) {
  List<Use> uses = input->uses();
  for (size_t next = 0; next < uses.size(); ++next) {
    Node node = uses[next].node;
    const bool selects = (node->is("Gather") || node->is("Squeeze")) && uses[next].index == 0;
    const bool scales = !node->is_exit() && !node->is("Conv") && node->inputs().size() == 2 &&
                        ranges::any_of(node->inputs(), [](Value operand) { return operand && operand->scalar(); });
    if ((node->is("Cast") || selects || scales) && node->output()) uses.append(node->output()->uses());
  }
  return uses;
}

/// The size of the input's last axis, or an image's channels, as a consuming MatMul or Conv requires; 0 if unknown.
inline int64_t features_of(Value input) {
  for (const Use& use : first_readers(input)) {
    const Tensor* weight = use.index == 0 && use.node->input(1) ? use.node->input(1)->constant() : nullptr;
    if (weight && use.node->is("MatMul") && weight->rank() == 2) return weight->shape()[0];
    if (weight && use.node->is("Conv") && weight->rank() == 4)
      return weight->shape()[1] * int_attribute(use.node, "group", 1);
  }
  return 0;
}

/// Works out the input shapes for one batch and image size, on a copy of the model.
class Sizer {
 public:
  Sizer(const Model& model, const ProfileOptions& options, const Call& call, bool is_usual)
      : model_(copy_of(model)), options_(&options), call_(call), is_usual_(is_usual), inputs_(required_inputs(model_)) {
    bool has_picture = false;
    bool has_more = false;
    for (Value input : inputs_) {
      if (!input->declared.shape) throw Error("the input {:?} has no declared shape", input->name);
      has_picture = has_picture || input->rank() >= 4;
      has_more = has_more || input->rank() < 4;
    }
    is_doubled_ = options.guidance && has_picture && has_more;  // a VAE takes only an image, and a text encoder none
  }

  List<Ints> run() {
    const auto shapes =
        inputs_ | ranges::views::transform([&](Value input) { return by_role(input); }) | ranges::to<List>();
    for (auto&& [input, shape] : ranges::views::zip(inputs_, shapes)) model_.graph().edit(input).declared.shape = shape;
    try {
      settle_sizes(model_);
    } catch (const Error& error) {
      throw Error("for a batch of {} at {} by {} pixels, {}", call_.batch, call_.height, call_.width, error.what());
    }
    return inputs_ | ranges::views::transform(completed) | ranges::to<List>();
  }

 private:
  /// The inner UNet value that a ControlNet residual is added to, and whose shape it takes; null for other inputs.
  static Value summand_of(Value input) {
    for (const Use& use : input->rank() == 4 && features_of(input) == 0 ? first_readers(input) : List<Use>{}) {
      Value other = use.node->is("Add") ? use.node->input(1 - use.index) : nullptr;
      if (other && other->producer() && other->has_shape() && other->rank() == 4) return other;
    }
    return nullptr;
  }

  Shape by_role(Value input) const {
    Shape shape = input->declared.shape.value_or(Shape{});
    const size_t rank = shape.size();
    const auto offer = [&](size_t axis, int64_t size, const char* what = nullptr) {
      const auto fixed = shape[axis].constant();
      if (what && is_usual_ && fixed && *fixed != size)
        throw Error("the input {:?} has a fixed {} of {}, and this call needs {}", input->name, what, *fixed, size);
      if (!fixed) shape[axis] = size;
    };
    const int64_t batch = is_doubled_ ? 2 * call_.batch : call_.batch;
    if (rank == 1) offer(0, is_batch(shape[0]) ? batch : 1);
    if (rank < 2 || summand_of(input)) return shape;
    const size_t first = rank > 4 ? rank - 4 : 0;  // a stack has one image for each ControlNet
    offer(first, batch, rank >= 4 || shape[first] != 1 || inputs_.size() == 1 ? "batch" : nullptr);
    const size_t features = rank >= 4 ? first + 1 : rank - 1;
    if (const int64_t size = features_of(input); size > 0) offer(features, size);
    if (rank == 3 || (rank == 2 && !is_float(input->type()))) offer(1, options_->tokens);
    if (rank >= 4) {
      const int64_t shrink = shape[features] == 3 ? 1 : pixels_per_latent;
      offer(rank - 2, call_.height / shrink, "height");
      offer(rank - 1, call_.width / shrink, "width");
    }
    return shape;
  }

  bool is_batch(const Dim& size) const {
    return ranges::any_of(inputs_, [&](Value input) { return input->rank() > 1 && input->dim(0) == size; });
  }

  static Ints completed(Value input) {
    Value like = summand_of(input);
    Ints sizes;
    for (const Dim& declared : input->declared.shape.value_or(Shape{})) {
      const auto axis = std::ssize(sizes);
      const auto size =
          input->dim(axis).is_constant() || !like ? input->dim(axis).constant() : like->dim(axis).constant();
      if (!size) {
        throw Error("the size of axis {} of the input {:?} is not known{}", axis, input->name,
                    name_of_size(declared).empty() ? "" : fmt::format("; give --dim {}=N", declared.text()));
      }
      sizes.push_back(*size);
    }
    return sizes;
  }

  Model model_;
  const ProfileOptions* options_;
  Call call_;
  bool is_usual_;
  bool is_doubled_ = false;
  Values inputs_;
};

}  // namespace detail::profile

/// Returns a profile for each input that has no default. An axis's role is inferred from ranks and consuming layers,
/// not from names. Throws on a size that is out of range, not a multiple of 8, or one that the model provably cannot
/// run with.
inline List<InputProfile> input_profiles(const Model& original, const ProfileOptions& options = {}) {
  using namespace detail::profile;
  check(options);
  Model model = copy_of(original);
  if (!options.sizes.empty()) fix_dimensions(model, options.sizes);
  const auto sizes_at = [&](int64_t batch, int64_t pixels) {
    const Call call{options.static_batch ? options.batch : batch, options.static_shape ? options.height : pixels,
                    options.static_shape ? options.width : pixels};
    return Sizer(model, options, call, false).run();
  };
  const List<Ints> usual = Sizer(model, options, {options.batch, options.height, options.width}, true).run();
  const List<Ints> least = sizes_at(options.min_batch, options.min_size);
  const List<Ints> most = sizes_at(options.max_batch, options.max_size);
  List<InputProfile> profiles;
  const Values inputs = required_inputs(model);
  for (auto&& [input, min, opt, max] : ranges::views::zip(inputs, least, usual, most))
    profiles.push_back({input->name, min, opt, max});
  return profiles;
}

}  // namespace graft::rules
