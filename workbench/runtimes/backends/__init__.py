"""The engines that come with the workbench, one to a file. The catalog registers each."""
