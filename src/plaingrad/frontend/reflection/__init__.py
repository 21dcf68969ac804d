"""Questions about real Python objects: whether a call is pure, and whether a class is plain."""
