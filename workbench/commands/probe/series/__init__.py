"""The models that the probe sends. Each series is a row of attempts at one class of operator."""
