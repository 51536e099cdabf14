"""A detector and a threshold in a folder of their own, which scores prompts with no dataset or store at hand."""
