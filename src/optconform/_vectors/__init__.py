"""Test vectors for ports in any language."""
