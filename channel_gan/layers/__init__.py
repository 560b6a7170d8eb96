"""Building blocks on `keras.ops`, which the parts of a link and the post's generator share."""
