"""The impairments of a link. Each module holds one layer, beside the estimator that proposes it."""
