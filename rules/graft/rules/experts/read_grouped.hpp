#pragma once
// The grouped spelling: the choices of all tokens are sorted by expert, and each expert takes one run of them.

#include <graft/rules/experts/network.hpp>
#include <graft/rules/experts/routing.hpp>

namespace graft::rules::detail::experts {

/// The indices that sort a whole list.
template <class Entries>
struct ArgSort
    : Shaped<Op<"TopK", Shaped<Entries, "R">, Rest<>, Attr<"largest", 0>, Attr<"sorted", 1>, Output<1>>, "R"> {};

template <Name name>
struct Listed : Repeat<ReshapeStep, Var<name>> {};

/// The inverse of the permutation `order`. Unless it sorts that, the rule proves that `counting` is 0, 1, 2 and so on.
struct Inverse
    : Either<ArgSort<Var<"order">>, Op<"ScatterND", Var<"base">, Listed<"order">, Var<"counting">, As<"scatter">>,
             Op<"ScatterElements", Var<"base">, Listed<"order">, Var<"counting">, As<"scatter">>> {};

/// Puts sorted rows back in the order of the tokens.
struct Unsorted
    : Either<Op<"ScatterND", Var<"base">, Listed<"order">, Var<"rows">, As<"scatter">>,
             Op<"Gather", Var<"rows">, Repeat<ReshapeStep, Inverse>, Attr<"axis", 0>>,
             Op<"GatherND", Var<"rows">, Shaped<Repeat<ReshapeStep, Inverse>, "... 1">, Attr<"batch_dims", 0>>> {};

/// The run of each expert among the sorted rows.
class Groups {
 public:
  /// `order` sorts the choices of all tokens.
  Groups(Value order, const Builder& b) : sorter_(order->producer()), builder_(&b) {}

  Projection read_layer(Value result) {
    // The sorted choices pick each row's bias.
    const auto biased = match<Op<"Add", Var<"product">, Shaped<Repeat<ReshapeStep, Picked<"biases">>, "_ _">>>(result);
    if (!biased) return read_products(result);
    Projection all = read_products(biased->value<"product">());
    const Tensor& biases = weight_of(biased->value<"biases">(), result->producer(), *builder_);
    builder_->require(without_reshapes(biased->value<"picks">()) == sorter_->output(0) && all.layers.biases.empty() &&
                          biases.shape() == Ints{std::ssize(all.layers.weights), all.layers.outputs()} &&
                          result->shape() == Shape{sorter_->output(0)->dim(0), all.layers.outputs()},
                      result->producer(), "its bias is not each expert's own");
    all.layers.biases = rows_of(biases, all.layers.outputs());
    return all;
  }

  bool has_read(Value joined_results) const { return read_.contains(joined_results); }

 private:
  Projection read_products(Value result) {
    read_.push_back(result);
    const auto found = match<Op<"Concat", Rest<Each<"parts">>, Attr<"axis", 0>>>(result);
    if (!found) builder_->refuse(result->producer(), "it does not join the results of the experts");
    const Values parts = found->values<"parts">();
    Projection all;
    for (size_t expert = 0; expert < parts.size(); ++expert) {
      const Projection own = read_linear(parts[expert], *builder_);
      Value rows = rows_for(own.input, static_cast<int64_t>(expert), std::ssize(parts));
      builder_->require(rows && rows->rank() == 2 && (!all.input || all.input == rows), own.input->producer(),
                        "it does not provably take the rows that chose expert {}", expert);
      all.input = rows;
      append(all.layers, own.layers, parts[expert]->producer(), *builder_);
    }
    return all;
  }

  /// The value of whose rows `group` is the run of this expert; or null.
  Value rows_for(Value group, int64_t expert, int64_t experts) {
    struct Run : Either<Op<"Gather", Var<"rows">, Op<"Range", Var<"from">, Var<"to">, Scalar<1>>, Attr<"axis", 0>>,
                        Op<"Slice", Var<"rows">, Var<"from">, Var<"to">, Optional<Scalar<0>>, Optional<Scalar<1>>>> {};
    if (is_made_by(group, "Split")) Builder::decline();  // this is the form that `as_sorted_experts` writes
    const auto run = match<Run>(group);
    const bool fits =
        run && is_end(run->value<"from">(), expert - 1, experts) && is_end(run->value<"to">(), expert, experts);
    return fits ? run->value<"rows">() : nullptr;
  }

  static Value integer_source(Value counts) {
    while (is_made_by(counts, "Cast") && Ints{6, 7}.contains(int_attribute(counts->producer(), "to", 0)))
      counts = counts->producer()->input(0);
    return counts;
  }

  /// Whether `bound` is the number of choices of the experts up to this one.
  bool is_end(Value bound, int64_t expert, int64_t experts) {
    if (expert < 0 || count_of(bound) != 1) return bound->scalar() == 0.0 && expert < 0;
    Value ends = in_all_cases([&](Elements& elements) {
      return holder_of(elements, {integer_source(bound), Shape(bound->rank(), 0)}, expert, experts);
    });
    struct Sums : Op<"CumSum", Shaped<Var<"counts">, "_">, Any, Attr<"exclusive", 0>, Attr<"reverse", 0>> {};
    const auto sums = ends ? match<Sums>(integer_source(ends)) : std::nullopt;
    return sums && counts_choices(sums->value<"counts">(), experts);
  }

  /// Whether `counts` is the histogram of the choices.
  bool counts_choices(Value counts, int64_t experts) {
    struct Scattered
        : Op<"ScatterElements", Var<"zeros">, Shaped<Var<"bins">, "R">, Var<"ones">, Attr<"reduction", "add">> {};
    counts = integer_source(counts);
    if (counts == proven_ || counts->shape() != Shape{experts}) return counts == proven_;
    const auto scattered = match<Scattered>(counts);
    if (!scattered || bits_of(counts->type()) < 32 || uniform_number(scattered->value<"zeros">()) != 0.0 ||
        uniform_number(scattered->value<"ones">()) != 1.0 || !has_own_bins(scattered->value<"bins">(), experts))
      return false;
    proven_ = counts;
    return true;
  }

  /// torch.histc computes each bin in floats, so this tries every expert.
  bool has_own_bins(Value bins, int64_t experts) const {
    for (int64_t expert = 0; expert < experts; ++expert) {
      Elements elements;
      Place read;
      bool reads_one = true;
      elements.given = [&](const Place& place) -> std::optional<Element> {
        if (place.value != sorter_->input(0) && place.value != sorter_->output(0)) return std::nullopt;
        reads_one = reads_one && place.index == read.index && (!read.value || read.value == place.value);
        read.value = place.value;
        return Element::of(expert);
      };
      const bool is_own = bins->shape() == sorter_->input(0)->shape() && elements.all([&] {
        read.index = elements.index_within(bins->shape());
        return is_integer_at(elements, {bins, read.index}, expert) && reads_one;
      });
      if (!is_own) return false;
    }
    return true;
  }

  Node sorter_;
  const Builder* builder_;
  Value proven_ = nullptr;
  Values read_;
};

/// Like `as_weighted`, for unsorted rows. Their number is a sum of sizes that depend on the data, so the reader proves
/// it.
inline std::optional<Weighted> as_weighted_unsorted(Value product) {
  for (size_t side = 0; side < 2 && is_made_by(product, "Mul"); ++side) {
    const Weighted found{product->producer()->input(side), product->producer()->input(1 - side)};
    const size_t rank = product->rank();
    if (rank > 1 && found.rows->rank() == rank && found.factors->rank() == rank &&
        match<Unsorted>(without_casts(found.rows, product->type())) &&
        found.factors->shape() ==
            joined(joined({found.factors->dim(0)}, sub_shape(found.rows->shape(), 1, rank - 1)), {1}))
      return found;
  }
  return std::nullopt;
}

/// The permutation that `unsorted` undoes. It sorts all choices, of which there are also `total`.
inline Value sorting_order(const Match<Unsorted>& unsorted, const Dim& total, const Builder& b) {
  Value order = unsorted.value<"order">();
  Node node = unsorted.root()->producer();
  b.require(match<ArgSort<Any>>(order).has_value(), node, "its indices do not provably sort all choices");
  Node scatter = unsorted.captures().node("scatter");
  if (!scatter) return order;
  Value counting = unsorted.maybe<"counting">();
  Elements elements;
  const auto counts_up = [&] {
    const Dim index = elements.index_below(order->dim(0));
    return is_integer_at(elements, {counting, {index}}, index);
  };
  b.require(scatter_assigns(scatter) && Shape{order->dim(0), total}.contains(scatter->output()->dim(0)) &&
                (scatter->is("ScatterElements") || scatter->input(1)->dim(-1) == 1) &&
                (!counting || (counting->rank() == 1 && elements.all(counts_up))),
            scatter, "it does not provably undo the sorting");
  return order;
}

/// What `sorted`, with a row of `width` for each sorted choice, has from a value with `per_token` such rows for each
/// token.
inline Value unsorted_source(Value sorted, Value order, int64_t choices, int64_t per_token, int64_t width, Builder& b) {
  const Dim tokens = divide(order->dim(0), choices);
  if (count_of(sorted) != order->dim(0) * width) return nullptr;
  Value rows = b.reshape(without_reshapes(sorted), {order->dim(0), width});
  return in_all_cases([&](Elements& elements) {
    const Shape index = elements.index_within(rows->shape());
    const Dim token = elements.index_below(tokens);
    const Dim choice = elements.index_below(choices);
    elements.given = [=](const Place& place) {
      const bool is_own = place.value == order && place.index[0] == index[0];
      return is_own ? std::optional(Element::of(token * choices + choice)) : std::nullopt;
    };
    const Dim row = per_token == 1 ? token : token * choices + choice;
    return holder_of(elements, {rows, index}, row * width + index[1], tokens * per_token * width);
  });
}

/// `factors` are the weights in the order of the tokens, or null if the sorted rows are weighted.
inline Mixture read_grouped(const Match<Unsorted>& unsorted, Value factors, int64_t choices, Builder& b) {
  Value rows = unsorted.value<"rows">();
  const ElementType type = rows->type();
  b.require(rows->rank() == 2, unsorted.root()->producer(), "it does not move rows of a matrix");
  // The network's reader proves that these groups are all choices.
  const auto last = match<Repeat<Op<"Add|Mul", Inner, Any>, Var<"groups", Op<"Concat", Rest<>>>, 0, 2>>(rows);
  Value order = sorting_order(unsorted, last ? last->value<"groups">()->dim(0) : rows->dim(0), b);
  if (!factors) {  // the groups' sizes sum to the number of choices, though their shapes do not show it
    const auto weighted =
        match<Op<"Mul", Shaped<Var<"rows">, "_ _">, Shaped<Var<"factors">, "_ 1">>>(without_casts(rows, type));
    if (!weighted) Builder::decline();
    factors = unsorted_source(weighted->value<"factors">(), order, choices, choices, 1, b);
    rows = weighted->value<"rows">();
  }
  b.require(factors != nullptr, rows->producer(), "it does not provably give each row its own weight");
  Groups groups(order, b);
  const Network network(without_casts(rows, type), [&](Value result) { return groups.read_layer(result); }, b);
  b.require(!last || groups.has_read(last->value<"groups">()), rows->producer(),
            "it joins other rows than the experts'");
  Value x = unsorted_source(network.input, order, choices, 1, network.width(), b);
  b.require(x && rows->dim(-1) == network.width(), network.input->producer(),
            "it does not provably give each choice its token's row");
  Mixture mixture = network.mixture();
  route(mixture, x, order->producer()->input(0), factors, choices, b);
  require_selection(mixture, b);
  mixture.is_dispatched = true;
  return mixture;
}

}  // namespace graft::rules::detail::experts
