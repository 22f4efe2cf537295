"""Kept apart from the optimizer, whose users need no optconform."""

from my_port import MyAdam

from optconform import Implementation, reference


def reset_moments(start):
    run = start()
    run.step(5)
    run.call(run.optimizer.reset_moments)
    run.expect_reset(keeps_step_count=True)
    run.step(5)
    run.assert_matches_reference()


ADAM = Implementation(
    rule=reference.Adam,
    build=lambda h: MyAdam(h.learning_rate, h.beta1, h.beta2, h.epsilon),
    variants={"epsilon_style": "paper", "sparse": "dense"},
    known_failures={"config_round_trip": "get_config leaves out epsilon"},
    checks=[reset_moments],
)
