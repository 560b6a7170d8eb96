"""The default method: a link as a chain of parts, each proposed by its estimator and accepted by one rule."""
