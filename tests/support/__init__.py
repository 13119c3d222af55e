"""The oracles, inputs and helpers that tests share."""
