"""What every optimizer must do, as checks. `optconform.harness` runs them."""
