"""The five published methods, each written to be read beside its paper."""
