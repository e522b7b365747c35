"""The pictures of the paper's studies."""
