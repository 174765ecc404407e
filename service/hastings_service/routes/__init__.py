"""The routes, one module for each kind of thing. A handler validates, calls and responds."""
