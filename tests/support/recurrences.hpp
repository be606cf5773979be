#pragma once
// The recurrent layers of hybrid models, as ONNX text.

namespace graft::test {

/// As transformers writes it: the state is as long as the window, and the padding is cut off again.
inline constexpr const char* short_convolution = R"((float[B,4,5] x, float[B,4,3] past) => (y, present)
    <float[4,1,3] w = random, float[4] bias = random, int64[1] start = {0}, int64[1] eight = {8}, int64[1] fresh = {-5},
     int64[1] kept = {-3}, int64[1] end = {1000}, int64[1] last = {2}> {
    all = Concat<axis = 2>(past, x) present = Slice(all, kept, end, last) c = Conv<group = 4, pads = [2, 2]>(all, w, bias)
    causal = Slice(c, start, eight, last) y = Slice(causal, fresh, end, last) })";

/// Four heads with keys of 3 and values of 2.
inline constexpr const char* delta_step = R"((float[B,4,3] q, float[B,4,3] k, float[B,4,2] v, float[B,4,1] g,
    float[B,4,1] beta, float[B,4,3,2] past) => (y, state) <int64[1] last = {3}, int64[1] third = {2}, float two = {2}> {
    e = Exp(g) decay = Unsqueeze(e, last) decayed = Mul(past, decay) key = Unsqueeze(k, last)
    products = Mul(decayed, key) recalled = ReduceSum<keepdims = 0>(products, third) error = Sub(v, recalled)
    delta = Mul(error, beta) row = Unsqueeze(delta, third) update = Mul(key, row) state = Add(decayed, update)
    scaled = Div(q, two) query = Unsqueeze(scaled, last) terms = Mul(state, query) y = ReduceSum<keepdims = 0>(terms, third) })";

}  // namespace graft::test
