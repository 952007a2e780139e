"""What generated files run. The emitter copies into each file the definitions here that it needs.

So these modules import only NumPy, the standard library and single names from each other, no two define the
same name, and none postpones its annotations: a dataclass could then not be loaded outside `sys.modules`.
"""
