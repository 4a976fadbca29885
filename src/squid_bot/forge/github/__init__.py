"""GitHub as a forge: GraphQL to read, REST to write, conditional requests to notice change."""
