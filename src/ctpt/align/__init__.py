"""PromptAlign: test-time tuning of prompts that enter the image encoder."""
