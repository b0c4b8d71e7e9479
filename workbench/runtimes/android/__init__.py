"""Android devices, through the user's adb and TFLite's stock benchmark_model."""
