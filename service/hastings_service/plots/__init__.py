"""Plot-ready numbers of bounded size. Only `routes` knows of HTTP or the store."""
