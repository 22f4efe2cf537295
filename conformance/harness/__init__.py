"""How checks run. Private."""
