"""Lightning and the Hugging Face Trainer. Each module imports its framework, so import only the one that you use."""
