"""What `optconform bench` reports. No test holds a time to a limit."""

import json
import math

import pytest
import tensorflow as tf

from optconform._bench import WORKLOADS
from optconform._bench.measure import anatomy, at_defaults, reasons
from optconform._bench.steps import training_step, way_for
from optconform.implementations.fused import v1
from tests.ports import correct


def test_bench_prints_and_writes_ratios_with_their_spread(run, tmp_path):
    options = ("--rule=adam", "--workload=resnet32", "--rounds=3", "--json=bench.json")
    result = run("optconform", "bench", "keras", *options)
    assert result.returncode == 0, result.text
    assert "keras/adam: " in result.stdout
    (port,) = json.loads((tmp_path / "bench.json").read_text())["ports"]
    timing = port["workloads"]["resnet32"]
    assert 0 < timing["quartiles"][0] <= timing["ratio"] <= timing["quartiles"][1]


def test_the_reasons_for_a_slow_port():
    class Branching(correct.Textbook):
        def moved(self, x, change):
            return tf.cond(self.step() > 5, lambda: x - change, lambda: x)

    slow = anatomy(at_defaults(correct.Textbook.entry._replace(cls=Branching).port()))
    text = " ".join(reasons(slow, tracing_ratio=3))
    for reason in ("ops pass over", "scalar ops are recomputed", "1 branch per", "tracing takes 3"):
        assert reason in text
    assert anatomy(v1.RAdam) == {"ops": 1, "scalar_ops": 0, "branches": 0}


@pytest.mark.parametrize(
    ("name", "count", "millions"), [("resnet32", 95, 0.46), ("transformer", 73, 23)]
)
def test_the_workloads_are_what_they_are_called(name, count, millions):
    shapes = WORKLOADS[name].shapes
    assert len(shapes) == count
    assert sum(map(math.prod, shapes)) / 1e6 == pytest.approx(millions, rel=0.02)


@pytest.mark.parametrize("optimizer", [v1.Adam, tf.keras.optimizers.SGD])
def test_the_training_step_trains(optimizer):
    step = training_step(optimizer)
    losses = [step() for _ in range(5)]
    assert losses[-1] < losses[0]


def test_a_keras_optimizer_gets_variables_with_a_path():
    assert anatomy(tf.keras.optimizers.Muon)["ops"] > 1


def test_a_port_that_needs_a_graph_and_a_global_step_is_timed_in_a_session():
    class Demanding(tf.compat.v1.train.AdamOptimizer):
        def apply_gradients(self, pairs, global_step):
            assert not tf.inside_function()
            return tf.group(super().apply_gradients(pairs), global_step.assign_add(1))

    way = way_for(Demanding)
    assert way == (True, True)
    assert anatomy(v1.Adam, way) == {"ops": 1, "scalar_ops": 0, "branches": 0}
