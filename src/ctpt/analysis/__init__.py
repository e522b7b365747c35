"""The paper's studies of prompts, of λ and of text features."""
