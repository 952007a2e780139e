"""Episodes on a generated simulator or on pyRDDLGym. The compiler, the audit and the runner all use them."""
