"""The public classes and functions. `lanecast` itself exports them."""
