"""Boosting: many small trees, each fitted to the gradients that those before it leave."""
