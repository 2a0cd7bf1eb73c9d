"""Masked Double DQN."""

from .learner import Learner


class DQN(Learner):
    acting = "argmax"
