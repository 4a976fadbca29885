"""Where issues, pull requests and checks live."""
