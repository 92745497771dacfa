"""Each column's contribution to a row's logit."""
