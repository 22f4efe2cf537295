"""The suite in a TensorFlow team's own test file. Run it with pytest, unittest, or as a script."""

import tensorflow as tf
from my_port_conformance import ADAM
from parameterized import parameterized

import optconform


class MyAdamTest(tf.test.TestCase):
    @parameterized.expand([(case.name, case) for case in optconform.cases([ADAM])])
    def test(self, _, case):
        case.run()


if __name__ == "__main__":
    tf.test.main()
