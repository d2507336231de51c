"""The product that the demos test. Three faults are planted in it.

Its README names a flag that does not exist, `jotter share` does not say which credential it lacks,
and the MCP tool `find_notes` always breaks.
"""
