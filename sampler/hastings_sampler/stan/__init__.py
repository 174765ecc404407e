"""The front end for Stan programs: it parses them, checks their types and translates them to our own tree."""
