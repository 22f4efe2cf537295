"""One adapter per optimizer API. Only this package imports a framework."""
