"""The paper's tables, published figures and studies."""
