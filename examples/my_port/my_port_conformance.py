"""Kept apart from the optimizer, whose users need no optconform."""

from my_port import MyAdam

from optconform import Implementation, reference

ADAM = Implementation(
    rule=reference.Adam,
    build=lambda h: MyAdam(h.learning_rate, h.beta1, h.beta2, h.epsilon),
    variants={"epsilon_style": "paper", "sparse": "dense"},
    known_failures={"config_round_trip": "get_config leaves out epsilon"},
)
