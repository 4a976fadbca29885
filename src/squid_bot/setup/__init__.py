"""Getting a repository ready, and mending one: init, doctor, demo, service and recover."""
