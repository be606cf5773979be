"""Patterns and rules in Python."""

import unittest

import numpy as np
import onnx.parser
import onnx_graft as graft
from onnx_graft import const, op, patterns, var

x = var("x")


def model_of(body, constants="", signature="(float[B,4] x) => (float[B,4] y)"):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {signature} <{constants}> {{ {body} }}')


def ops_of(result):
    return " ".join(node.op_type for node in result.model.graph.node)


NEGATIONS = model_of("e = Exp(x) a = Neg(e) y = Neg(a)")


def unchecked(pattern, body):
    return graft.optimize(NEGATIONS, rules=[graft.Rule("own", pattern, body, check=False)])


class RulesTest(unittest.TestCase):
    def test_a_replacement_is_a_pattern_or_a_text(self):
        twins = [graft.Rule("own", -(-x), x), graft.Rule("own", "Neg(Neg(x))", "x", condition="rank(x) > 0")]  # noqa: B002
        for rule in [*twins, *graft.parse_rules("rule own: Neg(Neg(x)) => x")]:
            self.assertEqual(ops_of(graft.optimize(NEGATIONS, extra_rules=rule, require=["own"], verify=True)), "Exp")

    def test_a_body_computes_a_weight(self):
        @graft.rule((x @ const("w")).unshared() * patterns.scalar().named("c"))
        def fold_scale(m, b):
            b.require(m["x"].dtype == "float32", "it is not float32")
            b.require(0.5 < abs(m["c"].numpy()) < 4, "the factor is extreme")
            return b.op("MatMul", m["x"], b.weight(m["w"].numpy() * m["c"].numpy().reshape(()), m["w"]))

        model = model_of("p = MatMul(x, w) y = Mul(c, p)", f"float c = {{2}}, float[4,4] w = {set(range(16))}")
        self.assertTrue(graft.check_rule(fold_scale, examples=[model]))
        result = graft.optimize(model, rules=[fold_scale], verify=True)
        self.assertEqual((ops_of(result), result.report["fired"][0]["rule"]), ("MatMul", "fold-scale"))

    def test_attributes_sizes_and_several_results(self):
        @graft.rule(patterns.outputs(op.Split(-x.shaped("N 4"), axis=var("axis"))), check=False)
        def split_first(m, b):
            flat = b.reshape(m["x"], [m.dim("N") * 4])
            parts = b.op_with_outputs("Split", 2, b.reshape(flat, m["x"].shape), axis=m.attribute("axis"))
            return [b.op("Mul", b.op("LeakyRelu", part, alpha=1), -1) for part in parts]

        model = model_of("n = Neg(x) a, b = Split<axis = 1>(n) y = Concat<axis = 1>(b, a)")
        self.assertIn("Split LeakyRelu", ops_of(graft.optimize(model, rules=[split_first], verify=True)))

    def test_a_wrong_rule_is_stopped_with_its_counterexample(self):
        wrong = graft.Rule("relu6", op.Clip(x, 0, 6), op.Relu(x))
        self.assertIn("instead of 6", repr(graft.check_rule(wrong)))
        with self.assertRaisesRegex(graft.CheckFailed, "original:") as caught:
            graft.optimize(NEGATIONS, extra_rules=[wrong])
        self.assertFalse(caught.exception.check)

    def test_refusals_are_reported_and_explained(self):
        rule = graft.Rule("own", "Neg(Neg(x))", lambda m, b: b.require(False, "not today"), check=False)
        self.assertEqual(graft.optimize(NEGATIONS, rules=[rule]).report["refused"][0]["reason"], "not today")
        self.assertIn("not today", graft.explain(NEGATIONS, rule=rule)["findings"][0]["text"])
        self.assertEqual(unchecked("Neg(Neg(x))", lambda m, b: b.decline()).report["refused"], [])

    def test_mistakes_in_a_pattern_name_the_nearest(self):
        with self.assertRaisesRegex(graft.Error, "did you mean Sigmoid"):
            graft.Rule("own", op.Sigmiod(x), x)
        with self.assertRaisesRegex(graft.Error, "rules:2:1: expected `rule`"):
            graft.parse_rules("\nrlue")

    def test_mistakes_in_a_body_are_exceptions(self):
        for error, body in [
            (ZeroDivisionError, lambda m, b: 1 / 0),
            (KeyError, lambda m, b: m["y"]),
            (TypeError, lambda m, b: b.op("Add", m["x"], "y")),
            (TypeError, lambda m, b: b.reshape(None, [1])),
            (graft.Error, lambda m, b: b.op("Sigmiod", m["x"])),
            (graft.Error, lambda m, b: None),
            (graft.Error, lambda m, b: [m["x"], m["x"]]),
        ]:
            with self.assertRaises(error):
                unchecked("Neg(Neg(x))", body)
        check = graft.check_rule(graft.Rule("own", "Neg(Neg(x))", lambda m, b: m["x"].shape[9]))
        self.assertRegex(check.summary, "(?s)IndexError.*rules_test.py.*original:")

    def test_what_is_stale_raises(self):
        kept = []

        def keep(m, b):
            kept.extend([m, b, m["x"], m.root.producer, b.op("Abs", m["x"])])
            return m["x"]

        unchecked("Neg(Neg(x))", keep)
        match, builder, value, node, staged = kept
        other = graft.find_all(op.Exp(x), NEGATIONS)[0].root
        for use in [
            lambda: match["x"],
            lambda: builder.op("Relu", other),
            lambda: value.shape,
            lambda: node.inputs,
            lambda: staged.name,
            lambda: unchecked("Neg(Neg(x))", lambda m, b: value),
            lambda: unchecked("Neg(Neg(x))", lambda m, b: b.op("Abs", other)),
        ]:
            self.assertRaises(graft.StaleError, use)
        self.assertIn("stale", repr(value))
        self.assertRaises(TypeError, graft.Value)

    def test_matches_outlive_their_search(self):
        model = model_of("a = Mul(c, x) s = Softmax(a) y = Div(s, c)", "float c = {2}")
        pattern = op.Softmax(patterns.scaled("f", x.shaped("N D").where(lambda value: value.producer is None)))
        (match,) = graft.find_all(pattern, model)
        del model, pattern
        self.assertEqual((match.dim("D"), repr(match.dim("N") * 2), match.factor("f")), (4, "2*B", 2))
        self.assertEqual([node.op for node in match.nodes], ["Softmax", "Mul"])
        self.assertEqual(match.root.producer.attribute("axis"), -1)
        self.assertEqual(match.root.readers[0].inputs[1].numpy(), np.float32(2))
        self.assertEqual({match["x"], match.nodes[1].inputs[1]}, {match["x"]})

    def test_a_predicate_may_refuse_or_fail(self):
        self.assertEqual(graft.find_all(op.Exp(x.where(lambda value: value.numpy())), NEGATIONS), [])
        self.assertRaises(ZeroDivisionError, graft.find_all, op.Exp(x.where(lambda value: 1 / 0)), NEGATIONS)
