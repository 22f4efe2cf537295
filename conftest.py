pytest_plugins = ["optconform.plugin.hooks"]
