"""From a target to a port that can be played to: lookup, construction, probing and blame."""
