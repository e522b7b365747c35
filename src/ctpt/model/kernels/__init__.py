"""Tuned encoders for OpenAI's architecture, with the answers of its own modules."""
