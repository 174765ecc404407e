"""Each kind of proposal that a spec can name. `registry` lists them."""
