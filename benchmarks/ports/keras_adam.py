"""Keras's Adam family alone. The newest TensorFlow's environment has all of its rules."""

from optconform import reference
from optconform.implementations.stock_keras import IMPLEMENTATIONS

PORTS = [port for port in IMPLEMENTATIONS if issubclass(port.rule, reference.Adam)]
