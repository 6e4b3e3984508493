"""The catalogue. The two `original` modules are edition 1, in its order; the rest are edition 2."""
