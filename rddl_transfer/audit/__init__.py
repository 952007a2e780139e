"""`verify`: an audit of an artifact in pyRDDLGym that shares no code with the compiler."""
