// Each case is a test: with its name defined, compiling must fail with the message beside it.
#include <graft/core.hpp>

using namespace graft;

struct Example : Maybe<Op<"Add", Inner, Var<"bias">>, Op<"Relu", Shaped<Var<"x">, "B S">>> {};

Values read_correctly(const Match<Example>& m) { return {m.value<"x">(), m.maybe<"bias">()}; }

#ifdef UNKNOWN_CAPTURE  // the pattern has no capture
Value read(const Match<Example>& m) { return m.value<"z">(); }
#endif

#ifdef UNKNOWN_LETTER  // the pattern has no capture
Dim read(const Match<Example>& m) { return m.dim<"Q">(); }
#endif

#ifdef LIST_READ_AS_VALUE  // the pattern has no capture
Value read(const Match<Each<"xs">>& m) { return m.value<"xs">(); }
#endif

#ifdef OPTIONAL_READ_AS_CERTAIN  // this capture is in an optional part
Value read(const Match<Example>& m) { return m.value<"bias">(); }
#endif

#ifdef ALTERNATIVE_READ_AS_CERTAIN  // this capture is in an optional part
Value read(const Match<Either<Var<"a">, Var<"b">>>& m) { return m.value<"a">(); }
#endif

#ifdef REASON_FOR_A_VALUE  // Because takes an Attr
auto explained = Because<Any, "why">::term;
#endif

#ifdef UNCLOSED_GROUP  // malformed shape string
struct Mistake : Shaped<Any, "B (N H"> {};
#endif

#ifdef DANGLING_OPERATOR  // malformed shape string
struct Mistake : Shaped<Any, "B S+"> {};
#endif

#ifdef TWO_ELLIPSES  // malformed shape string
struct Mistake : Shaped<Any, "... S ..."> {};
#endif

#ifdef VIEW_WITHOUT_ARROW  // malformed shape string
struct Mistake : View<Any, "B S"> {};
#endif

#ifdef VIEW_LOSES_A_LETTER  // a View may only
struct Mistake : View<Any, "B S -> B"> {};
#endif

#ifdef NOT_A_PATTERN  // this is not a pattern
struct Mistake : Op<"Relu", int> {};
#endif

#ifdef ATTR_OUTSIDE_OP  // Attr, Opset
bool find(Value value) { return match<Var<"x", Attr<"axis", 1>>>(value).has_value(); }
#endif

#ifdef REST_NOT_LAST  // Rest must be the last
struct Mistake : Op<"Concat", Rest<>, Any> {};
#endif

#ifdef STEP_WITHOUT_INNER  // each alternative of a step
struct Mistake : Maybe<Op<"Relu", Any>, Any> {};
#endif

#ifdef STRAY_INNER  // Inner belongs
bool find(Value value) { return match<Op<"Relu", Inner>>(value).has_value(); }
#endif

#ifdef DISCONNECTED_ROOTS  // each root must share
struct Mistake : Roots<Op<"Sin", Var<"x">>, Op<"Cos", Var<"y">>> {};
#endif

#ifdef WRONG_PREDICATE  // a predicate is
struct Mistake : Where<Any, 3> {};
#endif

#ifdef RULE_WITHOUT_BODY  // a rule needs
RuleSet make() { return rule_set<Rule<"empty", Example>>(); }
#endif

#ifdef REPLACEMENT_UNBOUND  // the replacement uses a name
struct Mistake : Rewrite<"r", Example, Var<"bias">> {};
#endif

#ifdef REPLACEMENT_NOT_BUILDABLE  // a replacement is made of
struct Mistake : Rewrite<"r", Example, Op<"Relu", Any>> {};
#endif

#ifdef MISSPELT_OPERATOR  // there is no such operator
struct Mistake : Op<"Sigmiod", Any> {};
#endif
#ifdef MISSING_DOMAIN  // there is no such operator
struct Mistake : Op<"QuickGelu", Any> {};
#endif
#ifdef MISSPELT_ATTRIBUTE  // the operator has no such attribute
struct Mistake : Op<"Softmax", Any, AttrVar<"axsi">> {};
#endif
#ifdef WRONG_ARITY  // the operator has another number of inputs
struct Mistake : Op<"Add", Any> {};
#endif
#ifdef INTEGER_FOR_A_FLOAT  // the attribute has another kind
struct Mistake : Rewrite<"r", Example, Op<"LeakyRelu", Var<"x">, Attr<"alpha", 1>>> {};
#endif
#ifdef UNUSED_LOCAL  // a name of this Local
struct Mistake : Local<"y", Op<"Relu", Var<"x">>> {};
#endif
#ifdef LIKE_IN_A_PATTERN  // Like belongs in a replacement
bool find(Value value) { return match<Like<"n", Any>>(value).has_value(); }
#endif
