pytest_plugins = ["optconform.conformance.plugin.hooks"]
