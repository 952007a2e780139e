"""What each operator and each distribution of RDDL means: one record for each, which every stage reads."""
