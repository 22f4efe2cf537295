pytest_plugins = ["optconform.conformance.harness.plugin"]
