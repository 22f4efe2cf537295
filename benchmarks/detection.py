"""Faults caught and false alarms: this suite beside the usual optimizer test.

Run from the repository's root, with the `test` extra: python -m benchmarks.detection
"""

from __future__ import annotations

import argparse
import dataclasses
import logging
import multiprocessing
import os
from typing import Any

import numpy as np

from optconform.port.fitting import variants_for
from optconform.port.port import Port
from optconform.results import Outcome
from optconform.trial import Trial, Weight

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

from optconform.adapters.base import Setup
from optconform.adapters.capabilities import Capability
from optconform.reference import SparseGradient
from optconform.reference.precision import FORMATS
from tests.ports import catalogue

# Those of tf.test.TestCase.assertAllCloseAccordingToType, both relative and absolute.
USUAL_TOLERANCES = {"float16": 1e-3, "float32": 1e-6, "float64": 1e-6}

logging.disable(logging.WARNING)


def usual_test_rejects(port: Port) -> bool:
    """Two variables of two elements, constant gradients, three steps, dense and sparse.

    Its author knows which variant the port means to be, and writes the expected values for it.
    Without a rule there are no such values.
    """
    if not port.rule_name:
        return False
    for dtype, tolerance in USUAL_TOLERANCES.items():
        weights = [
            Weight(f"var{i}", dtype, np.array(start), np.zeros(2, bool))
            for i, start in enumerate([[1.0, 2.0], [3.0, 4.0]])
        ]
        dense = [FORMATS[dtype].round(np.full(2, size)) for size in (0.1, 0.01)]
        rule = dataclasses.replace(port.settings, **port.defaults)
        sparse = [SparseGradient(np.arange(2), g) for g in dense]
        optional = Capability.SPARSE in port.api.unpromised
        for gradients in [dense] if optional else [dense, sparse]:
            trial = Trial(rule, weights, [gradients] * 3)
            try:
                after = port.record(trial, Setup(port.api.usual_mode)).after
            except Exception:
                return True
            intended = variants_for(port).rule_for(trial)
            for i, weight in enumerate(weights):
                x, state = weight.start, intended.init(weight.start)
                for step in after:
                    x, state = intended.step(x, gradients[i], state)
                    if not np.allclose(step[i], x, tolerance, tolerance):
                        return True
    return False


def judge_faulty(entry: Any) -> tuple[bool | None, bool, bool]:
    """Whether the suite and the usual test reject it, and whether its cause is named."""
    port = entry.port()
    results = []
    for _, result in catalogue.results(port, [entry.check]):
        if result.outcome is Outcome.FAILED:
            return True, usual_test_rejects(port), bool(result.problem.causes)
        results.append(result)
    ran = any(not result.skip for result in results)
    return (False if ran else None), usual_test_rejects(port), False


def judge_correct(entry: Any, seed: int) -> tuple[bool, bool]:
    port, alarms = entry.port(), []
    for case, result in catalogue.results(port, catalogue.CHECKS, seed):
        if result.outcome in (Outcome.FAILED, Outcome.ERROR):
            alarms.append(case)
            detail = result.problem.detail
            print(f"false alarm: {result.name}, seed {seed}: {detail}", flush=True)
    return bool(alarms), usual_test_rejects(port)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="for each correct port (default: 3)")
    parser.add_argument("names", nargs="*", help="of the ports to judge (default: all)")
    options = parser.parse_args()
    seeds, names = options.seeds, options.names
    faulty, correct, formulas = (
        [entry for entry in entries if not names or entry.name in names]
        for entries in (
            catalogue.faulty(),
            catalogue.correct() + catalogue.lawful(),
            catalogue.wrong_formulas(),
        )
    )
    with multiprocessing.get_context("spawn").Pool(2, maxtasksperchild=20) as pool:
        verdicts = dict(zip((e.name for e in faulty), pool.map(judge_faulty, faulty, 4)))
        alarms = pool.starmap(judge_correct, [(e, s) for e in correct for s in range(seeds)], 1)
    judged = [verdict for verdict in verdicts.values() if verdict[0] is not None]
    ours, usual, _ = np.sum(judged, axis=0)
    our_alarms, usual_alarms = np.reshape(alarms, (len(correct), seeds, 2)).any(axis=1).sum(axis=0)
    print("| | Faults caught | Correct ports rejected |\n|---|---|---|")
    print(f"| optconform | {ours} of {len(judged)} | {our_alarms} of {len(correct)} |")
    print(f"| The usual test | {usual} of {len(judged)} | {usual_alarms} of {len(correct)} |")
    named = [verdicts[entry.name][2] for entry in formulas]
    seen = sum(verdicts[entry.name][1] for entry in formulas)
    print(f"\nOf the {len(named)} wrong formulas, the usual test catches {seen}", end="")
    print(f", and optconform names the cause of {sum(named)}.")
    for name, (caught, _, _) in verdicts.items():
        if not caught:
            print(f"{name}: {'its check cannot run here' if caught is None else 'SURVIVED'}")


if __name__ == "__main__":
    main()
